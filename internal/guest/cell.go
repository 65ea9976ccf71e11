package guest

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

// serveCells runs the cells that arrive on stream, one at a time.
func (g *guest) serveCells(stream io.ReadWriter) {
	type job struct {
		cell wire.Cell
		stop chan struct{}
	}
	jobs := make(chan job)
	go func() {
		defer close(jobs)
		var stop chan struct{} // of the latest cell, until it is closed
		for {
			kind, payload, err := wire.ReadFrame(stream, wire.MaxFrameBytes)
			var cell wire.Cell
			if err == nil && kind == wire.KindRequest && wire.Decode(payload, &cell) == nil {
				stop = make(chan struct{})
				jobs <- job{cell, stop}
				continue
			}
			// Either the host said stop, or it has gone and nothing enforces the deadline.
			if stop != nil {
				close(stop)
				stop = nil
			}
			if kind != wire.KindStop {
				return
			}
		}
	}()
	for job := range jobs {
		g.cellMu.Lock()
		outcome := g.runCell(stream, job.cell, job.stop)
		_ = wire.WriteJSON(stream, wire.KindReply, outcome) // fails once the host has gone
		g.prepareNextCell()
		g.cellMu.Unlock()
	}
}

// prepareNextCell does the work that nobody should have to wait for.
func (g *guest) prepareNextCell() {
	if g.python.process == nil {
		_ = g.python.start(g.environment()) // the next Python cell tries again and reports
	}
	g.elders = processIDs()
	others := len(g.elders)
	for _, in := range []*interpreter{g.python, g.bash} {
		if in.process != nil && g.elders[in.process.pid] {
			others--
		}
	}
	g.memory.background.Store(others > 0)
}

func (g *guest) runCell(host io.Writer, cell wire.Cell, stop <-chan struct{}) wire.Outcome {
	var cpuBefore time.Duration
	if g.settings.SelfMeter {
		cpuBefore = ownUsage().CPU
	}
	lostBefore := g.buryTheDead()
	g.memory.cellStarted()
	in := g.python
	if cell.Bash {
		in = g.bash
	}
	outcome := g.execute(in, host, cell, stop)
	if cell.Bash && in.process != nil {
		awaitOffspringAtRest(in.process.pid, g.elders)
	}
	// Most cells leave nothing unread, and one call says so in place of three.
	unread := anyReadable(in.stdout.readFD, in.stderr.readFD, g.changes.inotify)
	if unread {
		in.drainOutput()
	}
	in.stdout.endCell()
	in.stderr.endCell()
	g.memory.cellActive.Store(false)
	lostDuring := g.buryTheDead()

	outcome.ID = cell.ID
	outcome.StateLost = lostBefore || lostDuring
	if g.memory.tripped.Load() && (outcome.ExitCode != 0 || outcome.Death != "") {
		outcome.Limit = "memory"
	}
	var changes []wire.Change
	if unread {
		changes = g.changes.collect()
	}
	outcome.Changes = changes[:min(len(changes), wire.MaxChanges)]
	outcome.ChangesDropped = len(changes) - len(outcome.Changes)
	if g.settings.SelfMeter {
		outcome.Usage = ownUsage()
		outcome.Usage.CPU = max(0, outcome.Usage.CPU-cpuBefore)
	}
	return outcome
}

// buryTheDead reports whether an interpreter has exited and taken variables with it.
func (g *guest) buryTheDead() (stateLost bool) {
	for _, in := range []*interpreter{g.python, g.bash} {
		if in.process != nil && !in.process.alive() && in.bury() {
			stateLost = true
		}
	}
	return stateLost
}

func ownUsage() *wire.Usage {
	var usage wire.Usage
	for _, stat := range statProcesses() {
		usage.CPU += stat.cpu
		usage.MemoryBytes += stat.rssBytes
	}
	return &usage
}

func (g *guest) execute(in *interpreter, host io.Writer, cell wire.Cell, stop <-chan struct{}) wire.Outcome {
	if failure := g.ensureReady(in, host, stop); failure != nil {
		return *failure
	}
	if !cell.Bash && !cell.Rehearsal {
		if g.adopt {
			cell.Adopt = &wire.Adoption{Env: g.sessionEnv()}
		}
		cell.Remount = g.remount
		g.adopt, g.remount = false, false
	}
	in.stdout.beginCell(host, cell.OutputBytes)
	in.stderr.beginCell(host, cell.OutputBytes)
	// The send blocks if the interpreter is not reading, and stop must still be heard.
	go func(control io.Writer, process *child) {
		if in.send(control, cell) != nil {
			process.signal(unix.SIGKILL)
		}
	}(in.control, in.process)
	return g.follow(in, host, cell, stop)
}

// ensureReady starts the interpreter if need be, and returns an outcome if it cannot take a cell.
func (g *guest) ensureReady(in *interpreter, host io.Writer, stop <-chan struct{}) *wire.Outcome {
	if in.process != nil && in.ready {
		return nil
	}
	_ = wire.WriteFrame(host, wire.KindStarting, nil) // a lost host shows as stop
	defer func() { _ = wire.WriteFrame(host, wire.KindStarted, nil) }()
	if in.process == nil {
		if err := in.start(g.environment()); err != nil {
			return &wire.Outcome{ExitCode: 1, Death: err.Error()}
		}
	}
	if in.awaitReady(stop) {
		return nil
	}
	if in.process.alive() {
		return &wire.Outcome{ExitCode: 130}
	}
	return &wire.Outcome{ExitCode: 1, Death: "the interpreter " + in.process.ending() + " as it started: " + readBackgroundLog()}
}

// stopSteps end a cell, gently at first. The last is a second after the first.
var stopSteps = []struct {
	after time.Duration
	act   func(in *interpreter, elders map[int]bool)
}{
	{0, func(in *interpreter, elders map[int]bool) {
		in.process.signal(in.stopSignal())
		signalOffspring(in.process.pid, elders, unix.SIGINT)
	}},
	{400 * time.Millisecond, func(in *interpreter, elders map[int]bool) {
		in.process.signal(unix.SIGINT)
		signalOffspring(in.process.pid, elders, unix.SIGKILL)
	}},
	{500 * time.Millisecond, func(in *interpreter, _ map[int]bool) { in.askWhere(in.process) }},
	{100 * time.Millisecond, func(in *interpreter, _ map[int]bool) { in.process.signal(unix.SIGKILL) }},
}

// follow passes on what the interpreter sends until the cell has ended.
func (g *guest) follow(in *interpreter, host io.Writer, cell wire.Cell, stop <-chan struct{}) wire.Outcome {
	var nextStep, silence <-chan time.Time
	stepsTaken := 0
	defer func() {
		if stepsTaken > 0 {
			g.killOffspring(in)
		}
	}()
	for messages := in.messages; ; {
		select {
		case <-stop:
			stop, nextStep = nil, time.After(0)
		case <-nextStep:
			stopSteps[stepsTaken].act(in, g.elders)
			if stepsTaken++; stepsTaken < len(stopSteps) {
				nextStep = time.After(stopSteps[stepsTaken].after)
			}
		case m, open := <-messages:
			switch {
			case !open:
				// A kernel that has closed its channel can never answer. A shell
				// does so to `exec` a command, which is then the rest of the cell.
				if messages = nil; in == g.python {
					silence = time.After(200 * time.Millisecond)
				}
			case m.outcome == nil:
				in.drainOutput() // keeps a display in its place among the prints
				_ = wire.WriteFrame(host, m.kind, m.payload)
			case m.outcome.ID == cell.ID && stepsTaken < len(stopSteps):
				return *m.outcome
			}
		case <-silence:
			in.garbled.Store(true)
			in.process.signal(unix.SIGKILL)
		case <-in.process.exited:
			outcome := in.explainExit(in.process, cell)
			if in.garbled.Load() {
				outcome.ExitCode = 1
				outcome.Death = "the interpreter was ended because the code wrote to, or closed, the file descriptor that is its control channel"
			}
			return outcome
		}
	}
}

// killOffspring leaves nothing of a stopped cell running, even if it is forking.
func (g *guest) killOffspring(in *interpreter) {
	for round := 0; round < 5 && signalOffspring(in.process.pid, g.elders, unix.SIGKILL); round++ {
		time.Sleep(5 * time.Millisecond)
	}
}
