package tools

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/wrappers"
)

const (
	// connectTimeout is generous because npx, uvx and go run first fetch and build.
	connectTimeout = 2 * time.Minute
	firstRetry     = 500 * time.Millisecond
	slowestRetry   = 30 * time.Second
)

var errStarting = errors.New("it is still starting, or does not answer; try again shortly")

// A server keeps at most one live link to one configured MCP server.
type server struct {
	gateway *Gateway
	name    string
	spec    config.MCPServer
	secrets *redactor
	log     *slog.Logger
	// tried is closed when the first attempt to connect has ended, either way.
	tried chan struct{}

	mu sync.Mutex
	// latest is the attempt in progress, or the last one.
	latest *attempt
	// mounted keeps the last tool list while the server is down, so that a
	// call to one of its tools can bring the server back.
	mounted wrappers.Server
}

// An attempt is one try at connecting. Its fields are set before done is closed.
type attempt struct {
	done chan struct{}
	link *link
	err  error // free of credentials
}

func newServer(g *Gateway, name string, spec config.MCPServer) *server {
	s := &server{
		gateway: g,
		name:    name,
		spec:    spec,
		secrets: newRedactor(spec),
		log:     g.log.With("server", name),
		tried:   make(chan struct{}),
	}
	s.mounted = wrappers.Server{Name: name, Unavailable: s.unavailable(errStarting)}
	return s
}

func (s *server) unavailable(reason error) string {
	return fmt.Sprintf("the MCP server %q is not available: %v", s.name, reason)
}

// connectUntilListed retries in the background, because code cannot call a
// server of which it has no tools.
func (s *server) connectUntilListed() {
	markTried := sync.OnceFunc(func() { close(s.tried) })
	for delay := firstRetry; ; delay = min(2*delay, slowestRetry) {
		a := s.connection()
		<-a.done
		markTried()
		if a.err == nil {
			return
		}
		select {
		case <-time.After(delay):
		case <-s.gateway.ctx.Done():
			return
		}
	}
}

// connection returns the attempt that holds or will hold a live link, starting
// one if need be. The caller must be one that Close waits for.
func (s *server) connection() *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.latest; a != nil && (!isClosed(a.done) || a.link != nil && a.link.alive()) {
		return a
	}
	a := &attempt{done: make(chan struct{})}
	s.latest = a
	s.gateway.work.Go(func() { s.run(a) })
	return a
}

// run makes an attempt, and then owns its link to the end.
func (s *server) run(a *attempt) {
	ctx, cancel := context.WithTimeout(s.gateway.ctx, connectTimeout)
	link, err := s.dial(ctx)
	switch {
	case err == nil:
		a.link = link
	case s.gateway.ctx.Err() != nil:
		a.err = errClosed
	case ctx.Err() != nil:
		a.err = fmt.Errorf("it did not answer within %v; check that it is an MCP server, and see Cubby's log", connectTimeout)
	default:
		a.err = errors.New(s.secrets.clean(err.Error(), maxMessageBytes))
	}
	cancel()
	s.publish(a)
	close(a.done)
	if a.link != nil {
		a.link.hold(s.gateway)
	}
}

func (s *server) publish(a *attempt) {
	if errors.Is(a.err, errClosed) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next := wrappers.Server{Name: s.name}
	if a.err == nil {
		next.Tools = a.link.tools
		s.log.Info("MCP server connected", "tools", len(next.Tools))
	} else {
		next.Unavailable = s.unavailable(a.err)
		if next.Unavailable != s.mounted.Unavailable { // retries in the background say it once
			s.log.Warn("MCP server is not available", "reason", a.err)
		}
		if listedBefore := s.mounted.Unavailable == ""; listedBefore {
			return
		}
	}
	if !reflect.DeepEqual(next, s.mounted) {
		s.mounted = next
		s.gateway.revision.Add(1)
	}
}

// acquire returns a live link, waiting a bounded time for one.
func (s *server) acquire(ctx context.Context) (*link, error) {
	a := s.connection()
	if isClosed(a.done) {
		return a.link, a.err
	}
	select {
	case <-a.done:
		return a.link, a.err
	case <-ctx.Done():
	case <-time.After(s.gateway.startWait):
	}
	return nil, errStarting
}

func (s *server) describe() wrappers.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mounted
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
