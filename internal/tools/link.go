package tools

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/wrappers"
)

// lastHandshakeVersion is the newest revision of MCP that starts with "initialize".
const lastHandshakeVersion = "2025-11-25"

// A transport carries one session, and fills in the exchange of each request
// whose context has one.
type transport interface {
	mcp.Transport
	// explain returns the best account of why the session failed with err.
	explain(err error) error
	// shutDown ends the session, which may be nil, and frees all that it used.
	shutDown(*mcp.ClientSession)
}

// A link is one MCP session, with the tools that the server listed in it.
type link struct {
	transport transport
	session   *mcp.ClientSession
	tools     []wrappers.Tool
	hasTool   map[string]bool

	// life ends when the link is to take no more calls.
	life   context.Context
	retire context.CancelFunc
}

func (s *server) dial(ctx context.Context) (*link, error) {
	if s.spec.URL != "" {
		return s.open(ctx, newHTTPTransport(s.spec), "")
	}
	// Older local servers ignore or die of the newer revision's first request,
	// whereas one that knows only the newer revision refuses the handshake cleanly.
	l, err := s.open(ctx, newStdioTransport(s), lastHandshakeVersion)
	if errors.Is(err, errHandshakeRefused) {
		return s.open(ctx, newStdioTransport(s), "")
	}
	return l, err
}

var errHandshakeRefused = errors.New("it refused the handshake")

func (s *server) open(ctx context.Context, t transport, protocolVersion string) (*link, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "cubby", Version: buildVersion()}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{},
		// Left on, the SDK would repeat a call by itself.
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	session, err := client.Connect(ctx, t, &mcp.ClientSessionOptions{ProtocolVersion: protocolVersion})
	if err != nil {
		t.shutDown(nil)
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && isHandshakeRefusal(refusal) {
			return nil, fmt.Errorf("%w: %w", errHandshakeRefused, refusal)
		}
		return nil, t.explain(err)
	}
	l := &link{transport: t, session: session, hasTool: map[string]bool{}}
	if err := s.listTools(ctx, l); err != nil {
		t.shutDown(session)
		return nil, t.explain(err)
	}
	l.life, l.retire = context.WithCancel(context.Background())
	return l, nil
}

func isHandshakeRefusal(err *jsonrpc.Error) bool {
	switch err.Code {
	case jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidRequest, jsonrpc.CodeInvalidParams, mcp.CodeUnsupportedProtocolVersion:
		return true
	}
	return false
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (l *link) alive() bool { return l.life.Err() == nil }

// hold returns when the link has ended and its resources are freed.
func (l *link) hold(g *Gateway) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = l.session.Wait() // the calls that it cut short report the cause
		l.retire()
	}()
	select {
	case <-g.ctx.Done():
		g.calls.Wait() // they tell the server that they are cancelled
	case <-l.life.Done():
	}
	l.transport.shutDown(l.session)
	<-ended
}
