package testmcp

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Build returns the path of the program in ./demo, compiling it if need be.
// The working directory must be inside the module on the first call.
func Build(tb testing.TB) string {
	tb.Helper()
	path, err := built()
	if err != nil {
		tb.Fatalf("building the demo MCP server: %v", err)
	}
	return path
}

// built keeps the program in the checkout, where go build finds it up to date
// and every package's tests share it.
var built = sync.OnceValues(func() (path string, err error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	path = filepath.Join(root, ".cache", "testmcp", "demo")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./internal/testmcp/demo")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// StartHTTP runs the program on a free loopback port until the test ends, and
// returns its URL.
func StartHTTP(tb testing.TB, token string) string {
	tb.Helper()
	demo := exec.Command(Build(tb), "-http", "127.0.0.1:0", "-token", token)
	stdout, err := demo.StdoutPipe()
	if err == nil {
		err = demo.Start()
	}
	if err != nil {
		tb.Fatalf("starting the demo MCP server: %v", err)
	}
	tb.Cleanup(func() {
		_ = demo.Process.Kill() // it may have exited already
		_ = demo.Wait()
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		tb.Fatalf("the demo MCP server printed no URL: %v", err)
	}
	return strings.TrimSpace(url)
}
