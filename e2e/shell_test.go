package e2e

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cubby/cubby/internal/home"
)

// binary is cubby, built once.
var binary = sync.OnceValue(func() string {
	path := must(filepath.Abs("../.cache/e2e/cubby"))
	if output, err := exec.Command("go", "build", "-o", path, "../cmd/cubby").CombinedOutput(); err != nil {
		panic(string(output))
	}
	return path
})

// shell runs commands in a working directory and a home of its own, and stops that home's server at the end.
type shell struct {
	t       *testing.T
	home    home.Home
	dir     string
	env     []string
	program []string // what stands for "cubby"
}

func newShell(t *testing.T) *shell {
	s := &shell{t: t, dir: t.TempDir(), home: newHome(t), program: []string{binary()}}
	// Longer than a Unix socket's path may be, with characters that mean something in a URL.
	s.home.Dir = filepath.Join(s.home.Dir, strings.Repeat("long ", 20)+"?#%é")
	watchForLeaks(t, s.home.Dir)
	t.Cleanup(func() { s.ok("stop") })
	return s
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (s *shell) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program[0], append(s.program[1:len(s.program):len(s.program)], args...)...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "CUBBY_HOME="+s.home.Dir, "CUBBY_ASSETS="+s.home.Assets, "CUBBY_URL=", "CUBBY_API_KEY=", "CUBBY_OPERATOR_KEY=")
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

func finish(cmd *exec.Cmd) outcome {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		panic(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (s *shell) run(args ...string) outcome { return finish(s.command(args...)) }

// ok returns the stdout of a command that must succeed.
func (s *shell) ok(args ...string) string {
	s.t.Helper()
	o := s.run(args...)
	if o.code != 0 {
		s.t.Fatalf("cubby %q: %+v", args, o)
	}
	return o.stdout
}

func (s *shell) fails(code int, mention string, args ...string) {
	s.t.Helper()
	if o := s.run(args...); o.code != code || !strings.Contains(o.stderr, mention) {
		s.t.Errorf("cubby %q: %+v; want exit code %d and %q", args, o, code, mention)
	}
}

// launch starts a command, and returns once it has printed something.
func (s *shell) launch(args ...string) *exec.Cmd {
	cmd := s.command(args...)
	stdout := must(cmd.StdoutPipe())
	check(s.t, cmd.Start())
	must(io.ReadFull(stdout, make([]byte, 1)))
	return cmd
}

func (s *shell) write(name, content string) {
	path := filepath.Join(s.dir, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, []byte(content), 0o644))
}

func (s *shell) read(name string) string {
	return string(must(os.ReadFile(filepath.Join(s.dir, name))))
}
