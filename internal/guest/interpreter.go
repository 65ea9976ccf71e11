package guest

import (
	"bufio"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

// dialect is what differs between the Python kernel and the shell.
type dialect interface {
	// launch returns the command line, and the descriptors that it starts with.
	launch(args []string, null, stdout, stderr, control int) (argv []string, fds []int)
	// greeting is the first thing sent; the process answers with an Outcome when it is ready.
	greeting() string
	send(control io.Writer, cell wire.Cell) error
	receive(control *bufio.Reader) (message, error)
	// explainExit gives the outcome of a cell during which the process ended.
	explainExit(process *child, cell wire.Cell) wire.Outcome
	// exitKeptState reports whether the next process takes over the last one's variables.
	exitKeptState() bool
	// stopSignal is the first that a cell is asked to stop with.
	stopSignal() unix.Signal
	// askWhere makes a stuck process note the line that it is on, for explainExit.
	askWhere(process *child)
}

// message is a display or log frame to pass on, or the outcome of a cell.
type message struct {
	kind    wire.Kind
	payload []byte
	outcome *wire.Outcome
}

// interpreter is a long-lived process that runs cells. Users' code has full
// control of it, so nothing that it sends is taken on trust.
//
// Its methods are called with guest.cellMu held.
type interpreter struct {
	dialect
	children       *children
	stdout, stderr *outputPipe
	pid            atomic.Int64 // for the memory watch

	process  *child // nil before the first start, and once an exit has been reported
	control  *rawFile
	messages chan message // closed when the control channel ends
	garbled  *atomic.Bool // the process wrote something else than a message
	ready    bool
}

func newInterpreter(d dialect, children *children) (*interpreter, error) {
	stdout, outErr := newOutputPipe(wire.KindStdout)
	stderr, errErr := newOutputPipe(wire.KindStderr)
	return &interpreter{dialect: d, children: children, stdout: stdout, stderr: stderr}, errors.Join(outErr, errErr)
}

func (in *interpreter) start(env []string, args ...string) error {
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(null)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(pair[1])
	control, err := newRawFile(pair[0], "control")
	if err != nil {
		closeFD(pair[0])
		return err
	}
	// The last interpreter may have left the shared pipes non-blocking.
	err = errors.Join(unix.SetNonblock(in.stdout.writeFD, false), unix.SetNonblock(in.stderr.writeFD, false))
	var process *child
	if err == nil {
		argv, fds := in.launch(args, null, in.stdout.writeFD, in.stderr.writeFD, pair[1])
		process, err = in.children.spawn(argv, env, fds)
	}
	if err != nil {
		closeQuietly(control)
		return err
	}
	in.process, in.control, in.ready = process, control, false
	in.messages, in.garbled = make(chan message), new(atomic.Bool)
	in.pid.Store(int64(process.pid))
	go in.listen(process, control, in.messages, in.garbled)
	_, _ = io.WriteString(control, in.greeting()) // an early death shows in awaitReady
	return nil
}

func (in *interpreter) listen(process *child, control io.Reader, messages chan<- message, garbled *atomic.Bool) {
	defer close(messages)
	reader := bufio.NewReader(control)
	for {
		m, err := in.receive(reader)
		if errors.Is(err, wire.ErrProtocol) {
			garbled.Store(true)
			process.signal(unix.SIGKILL)
		}
		if err != nil {
			return
		}
		select {
		case messages <- m:
		case <-process.exited:
			return
		}
	}
}

// awaitReady reports whether the process became ready before it died or cancel fired.
func (in *interpreter) awaitReady(cancel <-chan struct{}) bool {
	messages := in.messages
	for !in.ready {
		select {
		case m, open := <-messages:
			in.ready = m.outcome != nil
			if !open {
				messages = nil
				in.process.signal(unix.SIGKILL)
			}
		case <-in.process.exited:
			in.drainOutput()
			return false
		case <-cancel:
			return false
		}
	}
	return true
}

// bury forgets an exited process, and reports whether variables went with it.
func (in *interpreter) bury() (stateLost bool) {
	closeQuietly(in.control)
	in.process = nil
	in.pid.Store(0)
	return !in.exitKeptState()
}

func (in *interpreter) drainOutput() {
	in.stdout.drain()
	in.stderr.drain()
}
