package session

import (
	"context"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/wire"
)

const (
	// stopGrace is how long a guest has to end a cell. It needs a second; one
	// that takes this long is destroyed.
	stopGrace = 20 * time.Second
	// startAllowance is how much of an interpreter's restart is not charged to the cell.
	startAllowance = time.Minute
	// watchDelay spares a quick cell the cost of being watched.
	watchDelay     = 10 * time.Millisecond
	memoryInterval = 50 * time.Millisecond
)

// execution is one cell on its way through a sandbox.
type execution struct {
	plan
	id      string
	session *string
	limits  api.Limits
	output  *collector
	calls   *callLog

	stopOnce   sync.Once
	stopped    chan struct{}
	stopReason api.Status // set before stopped is closed
}

func newExecution(p plan, session *string, limits api.Limits, calls *callLog, listen Listener) *execution {
	return &execution{
		plan: p, id: newID("exe_"), session: session, limits: limits, calls: calls,
		output: newCollector(p.outputBytes, listen), stopped: make(chan struct{}),
	}
}

// stop asks for the cell's end. The first reason stands.
func (e *execution) stop(reason api.Status) {
	e.stopOnce.Do(func() {
		e.stopReason = reason
		close(e.stopped)
	})
}

// run returns when the cell has ended; the end of ctx interrupts it. If the
// sandbox broke, run has disconnected it.
func (e *execution) run(ctx context.Context, box *sandbox.Sandbox) api.Execution {
	e.output.start()
	e.calls.follow(e)
	started, cpuBefore := time.Now(), box.CPU()
	deadline := time.AfterFunc(e.timeout, func() { e.stop(api.StatusTimeout) })
	defer deadline.Stop()
	// This also covers a guest that does not read the cell.
	backstop := time.AfterFunc(e.timeout+startAllowance+stopGrace, box.Disconnect)
	defer backstop.Stop()

	var outcome wire.Outcome
	var peak int64
	err := box.SendCell(wire.Cell{
		ID: e.id, Bash: e.Language == api.Bash, Code: e.Code, Inputs: e.Inputs, Final: e.Final,
		WantOutput: e.contract != nil, OutputBytes: e.outputBytes,
	})
	if err == nil {
		finished, watched := make(chan struct{}), make(chan int64, 1)
		watch := time.AfterFunc(watchDelay, func() { watched <- e.watch(ctx, box, backstop, finished) })
		outcome, err = box.Follow(e.id, e.observer(deadline))
		if close(finished); watch.Stop() {
			peak = box.Memory(memoryInterval)
		} else {
			peak = max(<-watched, box.Memory(0))
		}
	}
	e.stop("") // so that the reason cannot change as it is read

	result := api.Execution{ID: e.id, Session: e.session, Files: []api.FileChange{}}
	if err != nil {
		box.Disconnect()
		e.judgeLoss(&result, box.OOMKilled())
	} else {
		e.judge(&result, outcome)
	}
	var callsDropped int
	result.Calls, callsDropped = e.calls.take(result.Status != api.StatusOK)
	e.output.finish(&result, e.session != nil && err == nil)
	result.Truncated.Calls = callsDropped
	addTruncation(&result, outcome)
	result.Usage = api.Usage{
		WallMS: time.Since(started).Milliseconds(), CPUMS: max(0, box.CPU()-cpuBefore).Milliseconds(),
		PeakMemoryBytes: peak,
	}
	if own := outcome.Usage; own != nil && result.Usage.PeakMemoryBytes == 0 {
		result.Usage.CPUMS, result.Usage.PeakMemoryBytes = max(0, own.CPU.Milliseconds()), max(0, own.MemoryBytes)
	}
	return result
}

// observer collects frames, and holds the clock, once, while an interpreter starts.
func (e *execution) observer(deadline *time.Timer) func(wire.Kind, []byte) {
	last := wire.Kind(0)
	return func(kind wire.Kind, payload []byte) {
		switch {
		case kind == wire.KindStarting && last == 0:
			deadline.Reset(e.timeout + startAllowance)
		case kind == wire.KindStarted && last == wire.KindStarting:
			deadline.Reset(e.timeout)
		default:
			e.output.add(kind, payload)
		}
		last = kind
	}
}

// watch passes a stop on to the guest, and returns the most memory that it saw in use.
func (e *execution) watch(ctx context.Context, box *sandbox.Sandbox, backstop *time.Timer, finished <-chan struct{}) (peak int64) {
	sample := time.NewTicker(memoryInterval)
	defer sample.Stop()
	for cancelled, stopped := ctx.Done(), e.stopped; ; {
		select {
		case <-finished:
			return peak
		case <-sample.C:
			peak = max(peak, box.Memory(0))
		case <-cancelled:
			cancelled = nil
			e.stop(api.StatusInterrupted)
		case <-stopped:
			stopped = nil
			backstop.Reset(stopGrace)
			box.StopCell()
		}
	}
}
