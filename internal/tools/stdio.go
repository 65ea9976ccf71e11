package tools

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const readBufferBytes = 64 << 10

// A stdioTransport talks to a local server. Unlike the SDK's, it survives
// noise on stdout and oversized replies, and keeps results as they were written.
type stdioTransport struct {
	server  *server
	noise   *noiseLog
	process *process

	incoming  chan jsonrpc.Message
	writeTurn chan struct{} // holds a token during a write
	closed    chan struct{}
	close     func()
	// stopped is closed once the process is gone, with exit set if it left unasked.
	stopped    chan struct{}
	exit       error
	goroutines sync.WaitGroup

	mu      sync.Mutex
	pending map[jsonrpc.ID]*exchange
}

func newStdioTransport(s *server) *stdioTransport {
	t := &stdioTransport{
		server:    s,
		noise:     &noiseLog{log: s.log, secrets: s.secrets},
		incoming:  make(chan jsonrpc.Message),
		writeTurn: make(chan struct{}, 1),
		closed:    make(chan struct{}),
		stopped:   make(chan struct{}),
		pending:   map[jsonrpc.ID]*exchange{},
	}
	t.close = sync.OnceFunc(func() { close(t.closed) })
	return t
}

func (t *stdioTransport) Connect(context.Context) (_ mcp.Connection, err error) {
	if t.process, err = startProcess(t.server.spec); err != nil {
		return nil, err
	}
	t.goroutines.Go(t.readStdout)
	t.goroutines.Go(t.readStderr)
	t.goroutines.Go(t.supervise)
	return t, nil
}

func (t *stdioTransport) supervise() {
	defer close(t.stopped)
	select {
	case <-t.process.exited:
	case <-t.closed:
	}
	if t.process.stop() && t.server.gateway.ctx.Err() == nil {
		t.exit = fmt.Errorf("its process ended (%v); what it printed is in Cubby's log (the output of cubby serve, or else server.log in CUBBY_HOME)", t.process.server.ProcessState)
	}
}

func (t *stdioTransport) readStdout() {
	defer close(t.incoming)
	defer closeFiles(t.process.stdout)
	reader := bufio.NewReaderSize(t.process.stdout, readBufferBytes)
	for err := error(nil); err == nil; {
		var m message
		err = readLine(reader, func(piece []byte) { _, _ = m.Write(piece) })
		if decoded := t.decode(&m); decoded != nil {
			select {
			case t.incoming <- decoded:
			case <-t.closed:
			}
		}
	}
}

func (t *stdioTransport) decode(m *message) jsonrpc.Message {
	if r := m.asReply(); r != nil {
		if ex := t.takePending(r.id); ex != nil {
			return ex.settle(r)
		}
		return r.response()
	}
	if request, err := jsonrpc.DecodeMessage(m.data); err == nil {
		return request
	}
	t.noise.record("stdout", m.data)
	return nil
}

func (t *stdioTransport) readStderr() {
	defer closeFiles(t.process.stderr)
	reader := bufio.NewReaderSize(t.process.stderr, readBufferBytes)
	for err := error(nil); err == nil; {
		first := true
		err = readLine(reader, func(piece []byte) {
			if first {
				t.noise.record("stderr", piece)
			}
			first = false
		})
	}
}

func (t *stdioTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case m, ok := <-t.incoming:
		if ok {
			return m, nil
		}
	case <-t.closed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return nil, io.EOF
}

func (t *stdioTransport) Write(ctx context.Context, m jsonrpc.Message) error {
	defer noteCancelSent(ctx)
	line, err := jsonrpc.EncodeMessage(m)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	select {
	case t.writeTurn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-t.closed:
		return io.ErrClosedPipe
	}
	ex := t.expectReply(ctx, m)

	// Half a line would spoil the stream for every other call, so the write
	// goes on even if its caller gives up. It ends with the process at the latest.
	written := make(chan error, 1)
	go func() {
		defer func() { <-t.writeTurn }()
		n, err := t.process.stdin.Write(append(line, '\n'))
		if n == 0 && ex != nil {
			ex.note(func(o *outcome) { o.sent = false })
		}
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// expectReply ties a call's exchange, if it has one, to its id, until the reply
// comes or the caller leaves.
func (t *stdioTransport) expectReply(ctx context.Context, m jsonrpc.Message) *exchange {
	ex := exchangeOf(ctx)
	request, ok := m.(*jsonrpc.Request)
	if ex == nil || !ok || !request.IsCall() {
		return nil
	}
	ex.note(func(o *outcome) { o.sent = true })
	id := request.ID
	t.mu.Lock()
	t.pending[id] = ex
	t.mu.Unlock()
	context.AfterFunc(ctx, func() { t.takePending(id) })
	return ex
}

func (t *stdioTransport) takePending(id jsonrpc.ID) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	ex := t.pending[id]
	delete(t.pending, id)
	return ex
}

// Close must not wait: the SDK calls it with a lock held.
func (t *stdioTransport) Close() error {
	t.close()
	return nil
}

func (t *stdioTransport) SessionID() string { return "" }

// explain prefers the process's end to the broken pipe that followed from it.
func (t *stdioTransport) explain(err error) error {
	broken := errors.Is(err, io.EOF) || errors.Is(err, mcp.ErrConnectionClosed) || errors.Is(err, syscall.EPIPE) || errors.Is(err, os.ErrClosed)
	if t.process == nil || !broken {
		return err
	}
	select {
	case <-t.stopped:
		if t.exit != nil {
			return t.exit
		}
	case <-time.After(stopGrace):
	}
	return errors.New("it closed its input or output")
}

func (t *stdioTransport) shutDown(session *mcp.ClientSession) {
	t.close()
	t.goroutines.Wait()
	if session != nil {
		_ = session.Close() // its only error would be that of Close above
	}
}
