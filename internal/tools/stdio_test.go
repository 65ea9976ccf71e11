package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cubby/cubby/internal/config"
)

func TestNoiseAndLongLinesDoNotBreakTheLink(t *testing.T) {
	r := start(t, shell(t, `echo warming cache; exec "$0"`))
	pid := r.value("demo.pid", "")
	for _, noise := range []string{"no newline", `{"level":"info","id":1}`, `{'a': 1} [{"b": {"c": 2}}]`, "{\"id\":3,\"result\":1}\n", "\x00{{{\"\n"} {
		arguments, _ := json.Marshal(map[string]string{"text": noise})
		equal(t, r.value("demo.print", string(arguments)), strconv.Itoa(len(noise)))
	}
	equal(t, r.value("demo.print", `{"text": "0123456789 0123456\n", "times": 60000, "stderr": true}`), "1140000")
	equal(t, strings.Count(r.call("demo.text", `{"text": "#", "times": 8000000}`), "#"), 8000000)
	equal(t, r.value("demo.pid", ""), pid)

	r.Close()
	log := r.logged.String()
	contains(t, log, "warming cache")
	contains(t, log, "prints too much")
	if len(log) > 64<<10 {
		t.Errorf("the log has %d bytes", len(log))
	}
}

func TestALocalServerSeesLittleOfTheEnvironment(t *testing.T) {
	t.Setenv("CUBBY_OPERATOR_KEY", secret)
	t.Setenv("TZ", "Asia/Tokyo")
	t.Setenv("LANG", "C")
	spec := local(t)
	spec.Env = map[string]string{"OWN": "yes", "LANG": "C.UTF-8"}
	r := start(t, spec)
	for name, want := range map[string]string{"CUBBY_OPERATOR_KEY": "null", "TZ": `"Asia/Tokyo"`, "OWN": `"yes"`, "LANG": `"C.UTF-8"`} {
		equal(t, r.value("demo.env", `{"name": "`+name+`"}`), want)
	}
}

func TestTheCommandIsFoundOnTheServersOwnPath(t *testing.T) {
	dir, name := filepath.Split(local(t).Command)
	start(t, config.MCPServer{Command: name, Env: map[string]string{"PATH": dir}}).works()
}

func TestCredentialsThatAServerRepeatsAreRedacted(t *testing.T) {
	spec := shell(t, `echo "out $TOKEN"; echo "err $TOKEN" >&2; exec "$0"`)
	spec.Env = map[string]string{"TOKEN": secret}
	r := start(t, spec)
	r.fails("demo.fail", `{"message": "bad token `+secret+`"}`, KindError, "bad token [redacted]")
	r.Close()
	contains(t, r.logged.String(), "out [redacted]")
	contains(t, r.logged.String(), "err [redacted]")
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	for want, spec := range map[string]config.MCPServer{
		"is not on the PATH; install it":    {Command: "cubby-no-such-command"},
		"move any arguments in it to args":  {Command: "/conf/npx -y @scope/server --key=a/" + secret},
		"that it is executable":             {Command: t.TempDir()},
		"its cwd is not a directory":        {Command: "sh", Cwd: filepath.Join(t.TempDir(), "absent")},
		"its process ended (exit status 3)": shell(t, "exit 3"),
	} {
		t.Run(want, func(t *testing.T) {
			r := start(t, spec)
			contains(t, r.files()["demo/__init__.py"], want)
			r.fails("demo.echo", "", KindError, want)
		})
	}
}

func TestASilentServerDoesNotHoldUpTheOthers(t *testing.T) {
	silent := shell(t, `while read -r _; do :; done`)
	r := startWith(t, &config.Config{MCPServers: map[string]config.MCPServer{"demo": local(t), "silent": silent}}, time.Millisecond)
	eventually(t, "demo is mounted", func() bool { return r.files()["demo/echo.py"] != "" })
	r.works()
	r.fails("silent.x", "", KindError, "still starting")
	contains(t, r.files()["silent/__init__.py"], "still starting")
}

func TestAServerJoinsWhenItIsReady(t *testing.T) {
	spec := shell(t, `test -e ready && exec "$0"`)
	r := start(t, spec)
	contains(t, r.files()["demo/__init__.py"], "is not available")
	write(t, spec.Cwd, "ready", "")
	eventually(t, "its tools are mounted", func() bool { return r.files()["demo/echo.py"] != "" })
	r.works()
}

func signal(t *testing.T, pid string, sig syscall.Signal) {
	t.Helper()
	n, err := strconv.Atoi(pid)
	if err == nil {
		err = syscall.Kill(n, sig)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAServerThatDiedWhileIdleIsStartedAgain(t *testing.T) {
	r := start(t, local(t))
	pid := r.value("demo.pid", "")
	signal(t, pid, syscall.SIGKILL)
	eventually(t, "it is reaped", func() bool { return !children()[pid] })
	contains(t, r.files()["demo/echo.py"], "def echo")
	r.works()
}

func TestACallAbandonedHalfWrittenDoesNotSpoilTheStream(t *testing.T) {
	r := start(t, local(t))
	pid := r.value("demo.pid", "")
	signal(t, pid, syscall.SIGSTOP)
	stdio := r.servers[0].connection().link.transport.(*stdioTransport)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		_, err := r.Call(ctx, "demo.echo", fmt.Appendf(nil, `{"v": "%s"}`, strings.Repeat("x", 2<<20)))
		done <- err
	}()
	eventually(t, "the write has begun", func() bool {
		stdio.mu.Lock()
		defer stdio.mu.Unlock()
		return len(stdio.pending) > 0
	})
	cancel()
	wantError(t, <-done, KindUnknown, "cancelled")
	signal(t, pid, syscall.SIGCONT)
	equal(t, r.value("demo.pid", ""), pid)
}

func TestCloseEndsAllThatAServerStarted(t *testing.T) {
	spec := shell(t, `trap '' TERM; sleep 600 & echo $! > helper; "$0"; wait`)
	r := start(t, spec)
	r.works()
	helper, err := os.ReadFile(filepath.Join(spec.Cwd, "helper"))
	if err != nil {
		t.Fatal(err)
	}
	r.Close()
	eventually(t, "the helper has ended", func() bool { return hasEnded(strings.TrimSpace(string(helper))) })
}

func TestAServerEndsIfCubbyDies(t *testing.T) {
	p, err := startProcess(config.MCPServer{Command: "sleep", Args: []string{"600"}})
	if err != nil {
		t.Fatal(err)
	}
	defer closeFiles(p.stdout, p.stderr)
	defer p.stop()
	equal(t, p.lifeline.Close(), nil) // as the kernel does when Cubby is killed
	eventually(t, "the server has ended", func() bool { return isClosed(p.exited) })
}

func TestAServerThatRefusesTheOldHandshakeGetsTheNewOne(t *testing.T) {
	r := start(t, shell(t, `test -e refused && exec "$0"
		touch refused; read -r _
		echo '{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"no such method"}}'; read -r _`))
	r.works()
	equal(t, strings.Contains(r.logged.String(), "not available"), false)
}
