package tools

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/testmcp"
)

// secret stands for a credential. Every test fails if it reaches the log or an error.
const secret = "s3cret-t0ken-0123456789"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A rig is a gateway under test. It must leave no child process behind.
type rig struct {
	*Gateway
	t      *testing.T
	logged *logBuffer
}

// start gives a gateway with the one server "demo".
func start(t *testing.T, spec config.MCPServer) *rig {
	t.Helper()
	return startWith(t, &config.Config{MCPServers: map[string]config.MCPServer{"demo": spec}}, startWait)
}

func startWith(t *testing.T, cfg *config.Config, wait time.Duration) *rig {
	t.Helper()
	before, logged := children(), &logBuffer{}
	g, err := newGateway(cfg, slog.New(slog.NewTextHandler(logged, nil)), wait)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		g.Close()
		for pid := range children() {
			if !before[pid] {
				t.Errorf("the child process %s is left behind", pid)
			}
		}
		if strings.Contains(logged.String(), secret) {
			t.Errorf("the log holds a credential:\n%s", logged)
		}
	})
	return &rig{g, t, logged}
}

// processState returns the state and the parent of a process, or "" if there is none.
func processState(pid string) (state, parent string) {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return "", ""
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	return fields[0], fields[1]
}

func children() map[string]bool {
	found := map[string]bool{}
	paths, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, path := range paths {
		if _, parent := processState(filepath.Base(path)); parent == fmt.Sprint(os.Getpid()) {
			found[filepath.Base(path)] = true
		}
	}
	return found
}

func hasEnded(pid string) bool {
	state, _ := processState(pid)
	return state == "" || state == "Z"
}

func (r *rig) call(name, arguments string) string {
	r.t.Helper()
	result, err := r.Call(r.t.Context(), name, json.RawMessage(arguments))
	if err != nil {
		r.t.Fatalf("%v\n%s", err, r.logged)
	}
	return string(result)
}

// value returns the JSON of a wrapped result.
func (r *rig) value(name, arguments string) string {
	r.t.Helper()
	var result struct {
		StructuredContent struct{ Result json.RawMessage }
	}
	if err := json.Unmarshal([]byte(r.call(name, arguments)), &result); err != nil {
		r.t.Fatal(err)
	}
	return string(result.StructuredContent.Result)
}

func (r *rig) works() {
	r.t.Helper()
	equal(r.t, r.value("demo.echo", `{"v": 1}`), "1")
}

func (r *rig) fails(name, arguments, kind, want string) {
	r.t.Helper()
	_, err := r.Call(r.t.Context(), name, json.RawMessage(arguments))
	wantError(r.t, err, kind, want)
}

func wantError(t *testing.T, err error, kind, want string) {
	t.Helper()
	got, ok := errors.AsType[*Error](err)
	if !ok || got.Kind != kind || !strings.Contains(got.Message, want) || strings.Contains(got.Message, secret) {
		t.Errorf("\n got %#v\nwant kind %q with %q and no credential", err, kind, want)
	}
}

// files returns the mount, by name. A directory's name ends in a slash.
func (r *rig) files() map[string]string {
	r.t.Helper()
	mount, err := r.Mount(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	if bytes.Contains(mount.Tar, []byte(secret)) {
		r.t.Error("the mount holds a credential")
	}
	files := map[string]string{}
	for archive := tar.NewReader(bytes.NewReader(mount.Tar)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		content, readErr := io.ReadAll(archive)
		if err = errors.Join(err, readErr); err != nil {
			r.t.Fatal(err)
		}
		files[header.Name] = string(content)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("want %q in:\n%.2000s", want, text)
	}
}

// eventually has a deadline only so that a failure is reported by name.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func local(t *testing.T) config.MCPServer { return config.MCPServer{Command: testmcp.Build(t)} }

// shell is a local server that runs script, in which $0 is the demo program.
func shell(t *testing.T, script string) config.MCPServer {
	return config.MCPServer{Command: "sh", Args: []string{"-c", script, testmcp.Build(t)}, Cwd: t.TempDir()}
}

func remote(url string) config.MCPServer {
	return config.MCPServer{URL: url, Headers: map[string]string{"Authorization": "Bearer " + secret}}
}

func serve(t *testing.T, handler http.Handler) config.MCPServer {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return remote(web.URL)
}

// A request is what a scripted server is asked.
type request struct {
	ID     json.RawMessage
	Method string
	Params struct{ Cursor string }
}

func (q request) answer(w http.ResponseWriter, member string) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0",%s,"id":%s}`, member, q.ID)
}

// A script is an HTTP server that misbehaves as the SDK's will not. It maps
// methods to their handlers, and by default has the one tool "t".
type script map[string]func(http.ResponseWriter, request)

func (s script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var q request
	switch err := json.NewDecoder(r.Body).Decode(&q); {
	case err != nil || q.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case s[q.Method] != nil:
		s[q.Method](w, q)
	case q.Method == "initialize":
		q.answer(w, `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`)
	case q.Method == "tools/list":
		q.answer(w, `"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`)
	default:
		q.answer(w, `"error":{"code":-32601,"message":"no such method"}`)
	}
}
