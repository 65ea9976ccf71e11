// Package e2e tests Cubby as its users meet it, over HTTP and from a shell, on real gVisor.
package e2e

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/client"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/server"
	"github.com/cubby/cubby/internal/testenv"
	"github.com/cubby/cubby/internal/testmcp"
)

const operatorKey = "the-operator's-key"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%.3000s", what, want, got)
		}
	}
}

func lacks(t *testing.T, what, got string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			t.Errorf("%s has %q:\n%.3000s", what, text, got)
		}
	}
}

func refused(t *testing.T, err error, code api.Code, mentions ...string) {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Fatalf("the error is %v (%q), want %s", err, api.CodeOf(err), code)
	}
	contains(t, "the message", err.Error(), mentions...)
}

// eventually waits for a state. Its deadline only ends a test that has hung.
func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !reached(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func asJSON(value any) string { return string(must(json.Marshal(value))) }

// newHome returns a home that fails the test if anything of it is left running.
func newHome(t *testing.T) home.Home {
	t.Helper()
	h := home.Home{Dir: t.TempDir(), Assets: testenv.Assets(t)}
	watchForLeaks(t, h.Dir)
	return h
}

// cubby is a server in this process, where the race detector and the leak check can see it.
type cubby struct {
	*client.Client
	t    *testing.T
	home home.Home
	cfg  *config.Config
	stop func()
}

// start starts a server with no pool, and deletes its sessions when the test ends.
func start(t *testing.T, adjust ...func(*config.Config)) *cubby {
	t.Helper()
	t.Setenv("CUBBY_OPERATOR_KEY", operatorKey)
	c := &cubby{t: t, home: newHome(t), cfg: config.Default()}
	c.cfg.Pool.Size = 0
	for _, f := range adjust {
		f(c.cfg)
	}
	c.serve()
	t.Cleanup(func() {
		defer c.stop()
		for _, session := range must(c.Sessions(context.Background())) {
			check(t, c.DeleteSession(context.Background(), session.ID))
		}
	})
	return c
}

func withDemo(t *testing.T) func(*config.Config) {
	return func(cfg *config.Config) {
		cfg.MCPServers["demo"] = config.MCPServer{Command: testmcp.Build(t), Env: map[string]string{"TOKEN": "stdio-secret-4711"}}
	}
}

func (c *cubby) serve() {
	c.t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	c.Client = &client.Client{URL: "http://" + listener.Addr().String(), Key: operatorKey, HTTP: &http.Client{Transport: &http.Transport{}}}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		err := server.Run(ctx, server.Options{
			Home: c.home, Config: c.cfg, Listener: listener, AllowUnenforcedLimits: true,
			Log: slog.New(slog.NewTextHandler(c.t.Output(), nil)), Progress: c.t.Output(),
		})
		_ = listener.Close() // so that a server that failed to start refuses the health check
		ended <- err
	}()
	c.stop = sync.OnceFunc(func() {
		c.HTTP.CloseIdleConnections()
		cancel()
		check(c.t, <-ended)
	})
	if _, err := c.Health(ctx); err != nil {
		c.stop()
		c.t.Fatal(err)
	}
}

func (c *cubby) restart() {
	c.stop()
	c.serve()
}

// raw sends a request exactly as given. headers are pairs of name and value.
func (c *cubby) raw(method, path, body string, headers ...string) (*http.Response, string) {
	request := must(http.NewRequest(method, c.URL+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+operatorKey)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := must(c.HTTP.Transport.RoundTrip(request))
	text := must(io.ReadAll(response.Body))
	check(c.t, response.Body.Close())
	return response, string(text)
}

// box is a session.
type box struct {
	*cubby
	id string
}

var slim = api.SessionOptions{Image: "slim"}

func (c *cubby) session(options api.SessionOptions) box {
	c.t.Helper()
	session, err := c.CreateSession(c.t.Context(), options)
	check(c.t, err)
	return box{c, session.ID}
}

func (b box) send(request api.Request) api.Execution {
	b.t.Helper()
	execution, err := b.Execute(b.t.Context(), b.id, request)
	check(b.t, err)
	equal(b.t, "exit_code == 0", *execution.ExitCode == 0, execution.Status == api.StatusOK)
	return execution
}

// expect runs a cell that must end with a status.
func (b box) expect(status api.Status, request api.Request) api.Execution {
	b.t.Helper()
	execution := b.send(request)
	if execution.Status != status {
		b.t.Fatalf("%.200q ended as %s, want %s: %.3000s", request.Code, execution.Status, status, asJSON(execution))
	}
	return execution
}

func python(code string) api.Request { return api.Request{Code: code} }

func bash(code string) api.Request { return api.Request{Code: code, Language: api.Bash} }

func within(ms int64, request api.Request) api.Request {
	request.TimeoutMS = &ms
	return request
}

func (b box) py(code string) api.Execution {
	b.t.Helper()
	return b.expect(api.StatusOK, python(code))
}

// sh returns the stdout of a command that must succeed.
func (b box) sh(code string) string {
	b.t.Helper()
	return b.expect(api.StatusOK, bash(code)).Stdout
}

// gives checks the text of a cell's last expression.
func (b box) gives(code, want string) {
	b.t.Helper()
	result := b.py(code).Result
	if result == nil {
		result = new("None")
	}
	equal(b.t, code, *result, want)
}

func (b box) raises(code, name string) api.CodeError {
	b.t.Helper()
	failure := b.expect(api.StatusError, python(code)).Error
	equal(b.t, "the error's name", failure.Name, name)
	return *failure
}

func (b box) put(path, content string) api.File {
	b.t.Helper()
	file, err := b.Upload(b.t.Context(), b.id, path, strings.NewReader(content))
	check(b.t, err)
	return file
}

func (b box) get(path string) string {
	b.t.Helper()
	content, err := b.Download(b.t.Context(), b.id, path)
	check(b.t, err)
	text := must(io.ReadAll(content))
	check(b.t, content.Close())
	return string(text)
}

// begin starts a cell, and returns once it has printed something. The function waits for its end.
func (b box) begin(ctx context.Context, request api.Request) (wait func() (api.Execution, error)) {
	var execution api.Execution
	var err error
	printed, ended := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(printed) })
	go func() {
		defer close(ended)
		defer announce()
		execution, err = b.Stream(ctx, b.id, request, func(client.Event) { announce() })
	}()
	<-printed
	return func() (api.Execution, error) { <-ended; return execution, err }
}
