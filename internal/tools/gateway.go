// Package tools is the one gate between sandboxes and MCP servers. It holds
// the connections and their credentials, and builds the tree of /mnt/servers.
package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/suggest"
)

const (
	// MaxArgumentBytes bounds a call's arguments, as JSON.
	MaxArgumentBytes = 16 << 20
	// MaxResultBytes bounds the message in which a server sends a result.
	MaxResultBytes = 64 << 20

	maxNameBytes = 512
	// startWait is how long a caller waits for a server that is starting.
	startWait = 20 * time.Second
)

var errClosed = errors.New("the gateway is shutting down")

// A Gateway is safe for concurrent use.
type Gateway struct {
	log       *slog.Logger
	servers   []*server // by name
	started   time.Time
	startWait time.Duration

	// ctx ends at Close, which then waits for the calls and for work: every goroutine.
	ctx    context.Context
	cancel context.CancelFunc
	calls  sync.WaitGroup
	work   sync.WaitGroup
	// closing keeps a call from starting once Close has begun to wait.
	closing sync.RWMutex

	// revision counts the changes to what the servers contribute to the mount.
	revision atomic.Int64
	mounts   mountCache
}

// New returns at once and connects to the servers in the background. It fails
// only if the directory of hand-written modules cannot be mounted.
func New(cfg *config.Config, log *slog.Logger) (*Gateway, error) {
	return newGateway(cfg, log, startWait)
}

func newGateway(cfg *config.Config, log *slog.Logger, startWait time.Duration) (*Gateway, error) {
	g := &Gateway{log: log, started: time.Now(), startWait: startWait}
	g.mounts.modules = moduleDirectory{path: cfg.Modules, log: log}
	if _, err := g.mounts.modules.refresh(); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	for _, name := range slices.Sorted(maps.Keys(cfg.MCPServers)) {
		s := newServer(g, name, cfg.MCPServers[name])
		g.servers = append(g.servers, s)
		g.work.Go(s.connectUntilListed)
	}
	return g, nil
}

// Close ends the calls in flight, stops the local servers and waits for both.
// It may be called more than once.
func (g *Gateway) Close() {
	g.closing.Lock()
	g.cancel()
	g.closing.Unlock()
	g.calls.Wait()
	g.work.Wait()
}

// Call sends one call to the tool "server.tool" and returns the MCP
// CallToolResult exactly as the server wrote it. The deadline is ctx's. Every
// error is an *Error.
func (g *Gateway) Call(ctx context.Context, name string, arguments json.RawMessage) (json.RawMessage, error) {
	result, failed := g.call(ctx, name, arguments)
	if failed != nil {
		return nil, failed
	}
	return result, nil
}

func (g *Gateway) call(ctx context.Context, name string, arguments json.RawMessage) (json.RawMessage, *Error) {
	s, tool, failed := g.route(name)
	if failed != nil {
		return nil, failed
	}
	switch arguments = bytes.TrimSpace(arguments); {
	case len(arguments) == 0 || string(arguments) == "null":
		arguments = json.RawMessage("{}")
	case len(arguments) > MaxArgumentBytes:
		return nil, failure("%s: the arguments are larger than the limit of 16 MiB; send them in parts", name)
	case arguments[0] != '{' || !json.Valid(arguments):
		return nil, failure("%s: the arguments must be a JSON object of names and values", name)
	}

	if !g.admitCall() {
		return nil, failure("%s was not called: %v", name, errClosed)
	}
	defer g.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	return s.call(ctx, tool, arguments)
}

func (g *Gateway) admitCall() bool {
	g.closing.RLock()
	defer g.closing.RUnlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.calls.Add(1)
	return true
}

// route splits a name by the servers it knows, since both halves may hold dots.
func (g *Gateway) route(name string) (*server, string, *Error) {
	if len(name) > maxNameBytes {
		return nil, "", failure("a tool's name is at most %d bytes, of the form server.tool", maxNameBytes)
	}
	var known []string
	for _, s := range g.servers {
		if tool, ok := strings.CutPrefix(name, s.name+"."); ok {
			return s, tool, nil
		}
		known = append(known, s.name)
	}
	serverName, tool, dotted := strings.Cut(name, ".")
	advice := "the servers are " + strings.Join(known, ", ")
	switch nearest := suggest.Nearest(serverName, known); {
	case len(known) == 0:
		advice = "no MCP server is configured; add one under mcpServers, or with --mcp"
	case !dotted:
		advice = "write server.tool; " + advice
	case nearest != "":
		advice = fmt.Sprintf("did you mean %q?", nearest+"."+tool)
	}
	return nil, "", failure("unknown tool %q; %s", name, advice)
}
