package tools

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/testmcp"
)

func TestARestartedServerIsRejoined(t *testing.T) {
	var current atomic.Pointer[http.Handler]
	restart := func() {
		server := testmcp.NewServer()
		current.Store(new(testmcp.Handler(server, secret, nil)))
		t.Cleanup(func() {
			for session := range server.Sessions() {
				_ = session.Close()
			}
		})
	}
	restart()
	r := start(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) { (*current.Load()).ServeHTTP(w, q) })))
	r.works()
	restart()
	r.works()
	equal(t, strings.Count(r.logged.String(), "MCP server connected"), 2)
}

func TestAServerThatIsDownWasNotCalled(t *testing.T) {
	web := httptest.NewUnstartedServer(script{})
	web.Config.SetKeepAlivesEnabled(false)
	web.Start()
	r := start(t, remote(web.URL+"/"+secret+"?key="+secret))
	contains(t, r.files()["demo/t.py"], "def t(")
	web.Close()
	r.fails("demo.t", "", KindError, "was not called")
	contains(t, r.files()["demo/t.py"], "def t(")
}

func TestAWrongAddressOrTokenSaysWhatToCheck(t *testing.T) {
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>"+secret) })
	for want, handler := range map[string]http.Handler{
		"HTTP 401 Unauthorized; check the credentials": testmcp.Handler(testmcp.NewServer(), "another", nil),
		"HTTP 404 Not Found; check that its url":       http.NotFoundHandler(),
		"text/html":                                    page,
	} {
		start(t, serve(t, handler)).fails("demo.echo", "", KindError, want)
	}
}

func TestCredentialsDoNotFollowARedirectToAnotherOrigin(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	r := start(t, serve(t, http.RedirectHandler(other.URL, http.StatusTemporaryRedirect)))
	r.fails("demo.echo", "", KindError, "set its url to the address that it redirects to")
	equal(t, reached.Load(), false)

	routes := http.NewServeMux()
	routes.Handle("/{$}", http.RedirectHandler("/mcp", http.StatusTemporaryRedirect))
	routes.Handle("/mcp", testmcp.Handler(testmcp.NewServer(), secret, nil))
	start(t, serve(t, routes)).works()
}

func TestABadReplyFailsOnlyItsCall(t *testing.T) {
	type handler = func(http.ResponseWriter, request)
	member := func(text string) handler { return func(w http.ResponseWriter, q request) { q.answer(w, text) } }
	status := func(code int) handler { return func(w http.ResponseWriter, _ request) { http.Error(w, secret, code) } }
	body := func(contentType, text string) handler {
		return func(w http.ResponseWriter, q request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(w, strings.ReplaceAll(text, "ID", string(q.ID)))
		}
	}
	for name, c := range map[string]struct {
		reply      handler
		kind, want string
	}{
		"protocol error":   {member(`"error":{"code":-32000,"message":"bad ` + secret + `"}`), KindError, "bad [redacted] (MCP error -32000)"},
		"no reason":        {member(`"result":{"isError":true}`), KindError, "the tool gave no reason"},
		"structured":       {member(`"result":{"isError":true,"structuredContent":{"why":7}}`), KindError, `{"why":7}`},
		"wants a person":   {member(`"result":{"resultType":"input_required"}`), KindError, "input from a person"},
		"null result":      {member(`"result":null`), KindUnknown, "not a tool result"},
		"no result":        {member(`"other":1`), KindUnknown, "not valid JSON"},
		"NaN":              {member(`"result":{"structuredContent":{"v":NaN}}`), KindUnknown, "not valid JSON"},
		"expired token":    {status(http.StatusUnauthorized), KindError, "check the credentials"},
		"rate limit":       {status(http.StatusTooManyRequests), KindError, "HTTP 429"},
		"bad gateway":      {status(http.StatusBadGateway), KindUnknown, "HTTP 502"},
		"web page":         {body("text/html", "<html>"), KindUnknown, "text/html"},
		"empty stream":     {body("text/event-stream", ": hello\n\n"), KindUnknown, "outcome unknown"},
		"stream cut short": {body("text/event-stream", `data: {"jsonrpc":"2.0","id":ID,"result":{"con`), KindUnknown, "outcome unknown"},
		"hang-up":          {func(http.ResponseWriter, request) { panic(http.ErrAbortHandler) }, KindUnknown, "outcome unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			r := start(t, serve(t, script{"tools/call": func(w http.ResponseWriter, q request) {
				if calls.Add(1) == 1 {
					c.reply(w, q)
				} else {
					q.answer(w, `"result":{"content":[]}`)
				}
			}}))
			r.fails("demo.t", "", c.kind, c.want)
			equal(t, r.call("demo.t", ""), `{"content":[]}`)
			equal(t, calls.Load(), 2)
		})
	}
}

func TestEventStreamsAsServersWriteThem(t *testing.T) {
	r := start(t, serve(t, script{"tools/call": func(w http.ResponseWriter, q request) {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		_, _ = fmt.Fprintf(w, ": ping\r\n\r\n"+
			"data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{\"level\":\"info\",\"data\":1}}\r\n\r\n"+
			"event: message\r\ndata:{\"jsonrpc\":\"2.0\",\"id\":%s,\r\ndata: \"result\":{\"n\":2.0}}\r\n\r\n", q.ID)
	}}))
	equal(t, r.call("demo.t", ""), `{"n":2.0}`)
}

func TestAReplyOnAResumedStreamArrives(t *testing.T) {
	server := testmcp.NewServer()
	var calls atomic.Int32
	mcp.AddTool(server, &mcp.Tool{Name: "later"}, func(_ context.Context, q *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		calls.Add(1)
		q.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
		return nil, map[string]int{"result": 7}, nil
	})
	r := start(t, serve(t, testmcp.Handler(server, secret, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)})))
	equal(t, r.value("demo.later", ""), "7")
	equal(t, calls.Load(), 1)
}
