package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/server"
	"github.com/cubby/cubby/internal/testmcp"
)

func (s *shell) serverPID() int { return must(s.home.ReadNotice()).PID }

// serve starts `cubby serve`, and returns it with its URL.
func (s *shell) serve() (*exec.Cmd, string) {
	cmd := s.command("serve", "--listen", "127.0.0.1:0", "--allow-unenforced-limits")
	log := must(os.Create(s.dir + "/serve.log"))
	cmd.Stderr = log
	check(s.t, cmd.Start())
	check(s.t, log.Close())
	var url string
	eventually(s.t, "it listens", func() (found bool) {
		_, url, found = strings.Cut(s.read("serve.log"), "url=")
		return found
	})
	return cmd, strings.Fields(url)[0]
}

func TestCommandsShareOneServer(t *testing.T) {
	s := newShell(t)
	var all sync.WaitGroup
	for n := range 5 {
		all.Go(func() {
			equal(t, "the exit code", s.run("run", "--session", "shared", "-c", fmt.Sprintf("globals().setdefault('seen', set()).add(%d)", n)).code, 0)
		})
	}
	all.Wait()
	equal(t, "seen", s.ok("run", "--session", "shared", "-c", "seen"), "{0, 1, 2, 3, 4}\n")
	equal(t, "servers started", strings.Count(string(must(os.ReadFile(s.home.Path("server.log")))), "serving in the background"), 1)
	for _, name := range []string{"operator.key", "server.json", "server.sock", "cubby.db"} {
		equal(t, "the mode of "+name, must(os.Stat(s.home.Path(name))).Mode().Perm(), 0o600)
	}
}

func TestAnotherConfigurationTakesEffectOnlyWhenIdle(t *testing.T) {
	s := newShell(t)
	s.write("mcp.json", asJSON(map[string]any{"mcpServers": map[string]any{"demo": map[string]any{"command": testmcp.Build(t)}}}))
	const call = "from servers.demo import echo; echo(x)"
	busy := s.launch("run", "--session", "s", "-c", "import time; x = 5; print(1); time.sleep(600)")
	s.fails(125, "cubby stop", "run", "--mcp", "mcp.json", "-c", call)
	s.ok("sessions", "interrupt", "s")
	_ = busy.Wait()
	equal(t, "with the new servers", s.ok("run", "--mcp", "mcp.json", "--session", "s", "-c", call), "5\n")
	equal(t, "with no flag", s.ok("run", "--session", "s", "-c", call), "5\n")
}

func TestTheBackgroundServerGivesWayToServe(t *testing.T) {
	s := newShell(t)
	s.ok("run", "--session", "s", "-c", "x = 5")
	serve, url := s.serve()
	equal(t, "the home's server", s.serverPID(), serve.Process.Pid)
	s.fails(1, "already has a server", "serve", "--listen", "127.0.0.1:0", "--allow-unenforced-limits")
	equal(t, "x, through the socket", s.ok("run", "--session", "s", "-c", "x"), "5\n")

	key := strings.TrimSpace(string(must(os.ReadFile(s.home.Path("operator.key")))))
	lacks(t, "the log", s.read("serve.log"), key)
	s.env = []string{"CUBBY_URL=" + url, "CUBBY_API_KEY=wrong"}
	s.fails(125, "does not know that key", "run", "-c", "1")
	s.env[1] = "CUBBY_API_KEY=" + key
	equal(t, "x, through the port", s.ok("run", "--session", "s", "-c", "x"), "5\n")
	s.ok("stop")
	check(t, serve.Wait())
}

func TestAKilledServerLosesNothing(t *testing.T) {
	s := newShell(t)
	s.ok("run", "--session", "idle", "-c", "x = 1; open('f', 'w').write('kept')")
	busy := s.launch("run", "--session", "busy", "--timeout", "1h", "-c", "x = 2; print(1)\nwhile True: pass")
	check(t, syscall.Kill(s.serverPID(), syscall.SIGKILL))
	_ = busy.Wait()
	equal(t, "the exit code of the command that was cut off", busy.ProcessState.ExitCode(), 125)
	equal(t, "the busy session", s.ok("run", "--session", "busy", "-c", "x"), "2\n")
	equal(t, "the idle session", s.ok("run", "--session", "idle", "-c", "x, open('f').read()"), "(1, 'kept')\n")
	// The stop at the end of the test has to clear up after this one.
	check(t, syscall.Kill(s.serverPID(), syscall.SIGKILL))
}

func TestTheBackgroundServerLeavesWithItsHome(t *testing.T) {
	s := newShell(t)
	s.write("cubby.yaml", "pool: {size: 0}")
	s.ok("run", "--config", "cubby.yaml", "--session", "s", "-c", "1")
	pid := s.serverPID()
	check(t, os.RemoveAll(s.home.Dir))
	eventually(t, "it has exited", func() bool { return !isRunning(pid) })
	if _, err := os.Stat(s.home.Dir); err == nil {
		t.Error("the home was made again")
	}
}

func TestTheBackgroundServerExitsWhenIdleAndKeepsSessions(t *testing.T) {
	s := newShell(t)
	ended := make(chan error)
	go func() {
		ended <- server.Run(context.Background(), server.Options{
			Home: s.home, Config: config.Default(), AllowUnenforcedLimits: true, IdleExit: 2 * time.Second,
			Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		})
	}()
	eventually(t, "it is up", func() bool { _, err := s.home.ReadNotice(); return err == nil })
	// Longer than the idle time: a running cell is not idle.
	s.ok("run", "--session", "s", "-c", "import time; time.sleep(3); x = 5")
	check(t, <-ended)
	equal(t, "sandboxes left", len(processesOf(s.home.Dir)), 0)
	equal(t, "x", s.ok("run", "--session", "s", "-c", "x"), "5\n")
}
