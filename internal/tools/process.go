package tools

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cubby/cubby/internal/config"
)

// stopGrace is how long a server gets after its input ends, and again after SIGTERM.
const stopGrace = time.Second

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"}

// inheritedVariables is all of Cubby's environment that a local server sees.
var inheritedVariables = append([]string{
	"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "NO_PROXY", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
}, proxyVariables...)

// watchdogScript leads a server's process group, and kills the group when its
// own input ends, as it does however Cubby dies. A parent-death signal would
// reach only the launcher (npx, go run) and miss the server behind it.
const watchdogScript = `trap '' TERM; read _; kill -s KILL 0`

// A process is a local server, together with whatever it starts.
type process struct {
	stdin, stdout, stderr *os.File
	server, watchdog      *exec.Cmd
	lifeline              io.Closer
	exited                chan struct{}
}

func startProcess(spec config.MCPServer) (_ *process, err error) {
	env := environment(spec)
	path, err := findCommand(spec.Command, env["PATH"])
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(spec.Cwd); spec.Cwd != "" && (err != nil || !info.IsDir()) {
		return nil, errors.New("its cwd is not a directory; correct it in the configuration")
	}

	p := &process{server: exec.Command(path, spec.Args...), exited: make(chan struct{})}
	if err := p.startWatchdog(); err != nil {
		return nil, fmt.Errorf("starting its watchdog: %w", err)
	}
	var theirs [3]*os.File
	defer func() {
		closeFiles(theirs[:]...)
		if err != nil {
			p.killGroup()
			closeFiles(p.stdin, p.stdout, p.stderr)
		}
	}()
	// These pipes are made by hand because Wait closes those that exec makes,
	// which could lose a reply written just before the server exits.
	var errs [3]error
	theirs[0], p.stdin, errs[0] = os.Pipe()
	p.stdout, theirs[1], errs[1] = os.Pipe()
	p.stderr, theirs[2], errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	p.server.Stdin, p.server.Stdout, p.server.Stderr = theirs[0], theirs[1], theirs[2]
	p.server.Dir = spec.Cwd
	p.server.Env = []string{} // nil would mean all of Cubby's
	for _, name := range slices.Sorted(maps.Keys(env)) {
		p.server.Env = append(p.server.Env, name+"="+env[name])
	}
	p.server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.watchdog.Process.Pid}
	if err := p.server.Start(); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("its command %q cannot be started: %w; check the path, and that it is executable", filepath.Base(path), err)
	}
	go func() {
		defer close(p.exited)
		_ = p.server.Wait() // the status is read from ProcessState
	}()
	return p, nil
}

func (p *process) startWatchdog() (err error) {
	p.watchdog = exec.Command("/bin/sh", "-c", watchdogScript)
	p.watchdog.Env = []string{}
	p.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.lifeline, err = p.watchdog.StdinPipe(); err != nil {
		return err
	}
	return p.watchdog.Start()
}

func environment(spec config.MCPServer) map[string]string {
	env := map[string]string{}
	for _, name := range inheritedVariables {
		if value, set := os.LookupEnv(name); set {
			env[name] = value
		}
	}
	maps.Copy(env, spec.Env)
	return env
}

// findCommand searches the server's PATH, which need not be Cubby's.
func findCommand(command, searchPath string) (string, error) {
	spaced := strings.Contains(command, " ")
	if strings.Contains(command, "/") {
		if _, err := os.Stat(command); err == nil || !spaced {
			return command, nil
		}
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(filepath.Join(dir, command)); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	if spaced { // the command is not shown, since an argument may be a credential
		return "", errors.New("its command was not found; correct it, and move any arguments in it to args")
	}
	return "", fmt.Errorf("its command %q is not on the PATH; install it, or give its full path", command)
}

// stop ends the server, gently at first, and all that it started. It reports
// whether the server left without a signal from here.
func (p *process) stop() (byItself bool) {
	closeFiles(p.stdin)
	if byItself = p.waitForExit(); !byItself {
		// The watchdog is not yet reaped, so the group's id cannot have been reused.
		_ = syscall.Kill(-p.watchdog.Process.Pid, syscall.SIGTERM)
		p.waitForExit()
	}
	p.killGroup()
	_ = p.server.Process.Kill() // in case it left the group
	<-p.exited
	// A daemon that left the group may hold the pipes open for ever.
	for _, output := range []*os.File{p.stdout, p.stderr} {
		_ = output.SetReadDeadline(time.Now().Add(stopGrace)) // fails only if already closed
	}
	return byItself
}

func (p *process) waitForExit() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(stopGrace):
		return false
	}
}

func (p *process) killGroup() {
	_ = syscall.Kill(-p.watchdog.Process.Pid, syscall.SIGKILL)
	_ = p.lifeline.Close()
	_ = p.watchdog.Wait() // it always ends by a signal
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // pipes have nothing to flush, and a nil file only returns an error
	}
}
