package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/testmcp"
)

func onEachTransport(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("stdio", func(t *testing.T) { test(t, start(t, local(t))) })
	for name, options := range map[string]*mcp.StreamableHTTPOptions{
		"events":    nil,
		"JSON":      {JSONResponse: true},
		"stateless": {Stateless: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, start(t, serve(t, testmcp.Handler(testmcp.NewServer(), secret, options)))) })
	}
}

func TestValuesTravelUntouched(t *testing.T) {
	onEachTransport(t, func(t *testing.T, r *rig) {
		for _, v := range []string{
			`1234567890123456789`, `2.0`, `1e-7`, `null`, `"00420"`, `"null"`, `"{\"k\":1}"`, `"ñ\n😀"`, `{"z":[],"a":{}}`,
			`"` + strings.Repeat("x", 3*readBufferBytes) + `"`,
		} {
			equal(t, r.value("demo.echo", "{\n\"v\": "+v+"}"), v)
		}
	})
}

func TestConcurrentCallsGetTheirOwnResults(t *testing.T) {
	onEachTransport(t, func(t *testing.T, r *rig) {
		var calls sync.WaitGroup
		for i := range 40 {
			calls.Go(func() {
				result, err := r.Call(t.Context(), "demo.echo", fmt.Appendf(nil, `{"v": %d}`, i))
				contains(t, fmt.Sprint(string(result), err), fmt.Sprintf(`{"result":%d}`, i))
			})
		}
		calls.Wait()
	})
}

func TestAFailedToolIsAnError(t *testing.T) {
	onEachTransport(t, func(t *testing.T, r *rig) {
		r.fails("demo.fail", "", KindError, "demo.fail failed: failed on purpose")
		r.fails("demo.rows", `{"count": "many"}`, KindError, "count")
		r.fails("demo.fail", `{"message": "`+strings.Repeat("x", 2*maxMessageBytes)+`"}`, KindError, "x [...]")
		r.works()
	})
}

func TestBadCallsAreNotSent(t *testing.T) {
	r := startWith(t, &config.Config{MCPServers: map[string]config.MCPServer{"demo": local(t), "a.b": local(t)}}, startWait)
	for name, want := range map[string]string{
		"demo.ecoh":               `did you mean "demo.echo"?`,
		"dmeo.echo":               `did you mean "demo.echo"?`,
		"demo.teleport":           "search_tools",
		"echo":                    "write server.tool; the servers are a.b, demo",
		strings.Repeat("x", 1000): "at most 512 bytes",
	} {
		r.fails(name, "{}", KindError, want)
	}
	for _, arguments := range []string{`[1]`, `{"v":`, `"v"`} {
		r.fails("demo.echo", arguments, KindError, "must be a JSON object")
	}
	r.fails("demo.echo", `{"v":"`+strings.Repeat("x", MaxArgumentBytes)+`"}`, KindError, "limit of 16 MiB")
	equal(t, r.value("a.b.echo", `{"v": 2}`), "2")
	startWith(t, config.Default(), startWait).fails("demo.echo", "", KindError, "no MCP server is configured")
}

// A holder has the tool "hold", which runs until it is cancelled.
type holder struct{ entered, left chan struct{} }

func (h *holder) newServer() *mcp.Server {
	entered, left := make(chan struct{}), make(chan struct{})
	*h = holder{entered, left}
	s := testmcp.NewServer()
	mcp.AddTool(s, &mcp.Tool{Name: "hold"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		close(entered)
		<-ctx.Done()
		close(left)
		return nil, nil, ctx.Err()
	})
	return s
}

func TestCancellingReachesTheServerAndSparesTheLink(t *testing.T) {
	var h holder
	r := start(t, serve(t, testmcp.Handler(h.newServer(), secret, nil)))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-h.entered
		cancel()
	}()
	_, err := r.Call(ctx, "demo.hold", nil)
	wantError(t, err, KindUnknown, "the call was cancelled")
	<-h.left
	r.works()
	equal(t, strings.Count(r.logged.String(), "MCP server connected"), 1)
}

func TestCloseEndsCallsInFlight(t *testing.T) {
	var h holder
	r := start(t, serve(t, testmcp.Handler(h.newServer(), secret, nil)))
	var closing sync.WaitGroup
	closing.Go(func() {
		<-h.entered
		r.Close()
	})
	r.fails("demo.hold", "", KindUnknown, "shutting down")
	closing.Wait()
	r.fails("demo.echo", `{"v": 1}`, KindError, "was not called")
	eventually(t, "the server hears of it", func() bool { return isClosed(h.left) })
}

func TestACallThatIsAlreadyCancelledIsNotSent(t *testing.T) {
	onEachTransport(t, func(t *testing.T, r *rig) {
		r.works()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := r.Call(ctx, "demo.echo", json.RawMessage(`{"v": 1}`))
		wantError(t, err, KindError, "was not called")
		r.works()
	})
}

func TestACrashIsNeverRetried(t *testing.T) {
	charge := func(t *testing.T, r *rig) {
		ledger := filepath.Join(t.TempDir(), "ledger")
		r.fails("demo.charge", fmt.Sprintf(`{"path": %q}`, ledger), KindUnknown, "outcome unknown")
		lines, err := os.ReadFile(ledger)
		equal(t, err, nil)
		equal(t, string(lines), "charged\n")
	}
	t.Run("stdio", func(t *testing.T) {
		r := start(t, local(t))
		for range 2 {
			charge(t, r)
			r.works()
		}
	})
	t.Run("HTTP", func(t *testing.T) { charge(t, start(t, remote(testmcp.StartHTTP(t, secret)))) })
}

func TestAReplyOverTheLimitFailsOnlyItsCall(t *testing.T) {
	r := start(t, local(t))
	pid := r.value("demo.pid", "")
	r.fails("demo.text", fmt.Sprintf(`{"text": "x", "times": %d}`, MaxResultBytes), KindError, "demo.text ran, but its reply is larger than the limit of 64 MiB")
	equal(t, r.value("demo.pid", ""), pid)
}
