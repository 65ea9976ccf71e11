package tools

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cubby/cubby/internal/config"
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

// digest looks at the modules directory without waiting for the next check.
func (r *rig) digest() string {
	r.t.Helper()
	r.mounts.checked = time.Time{}
	mount, err := r.Mount(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return mount.Digest
}

func TestTheMountFollowsTheModulesDirectory(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "demo/extra.py", "one")
	r := startWith(t, &config.Config{Modules: dir, MCPServers: map[string]config.MCPServer{"demo": local(t)}}, startWait)
	first := r.digest()
	equal(t, r.files()["demo/extra.py"], "one")
	contains(t, r.files()["demo/echo.py"], "def echo(v: Any)")

	write(t, dir, "demo/extra.py", "three")
	equal(t, r.digest() == first, false)
	equal(t, r.files()["demo/extra.py"], "three")
	write(t, dir, "demo/extra.py", "one")
	equal(t, r.digest(), first)
}

func TestOnlyFilesInsideTheModulesDirectoryAreMounted(t *testing.T) {
	parent := t.TempDir()
	dir, outside := filepath.Join(parent, "servers"), write(t, parent, "outside", secret)
	for _, name := range []string{".env", ".git/config", "__pycache__/a.pyc"} {
		write(t, dir, name, secret)
	}
	write(t, dir, "a.py", "a")
	if err := errors.Join(
		os.Symlink("a.py", filepath.Join(dir, "b.py")),
		os.Symlink(outside, filepath.Join(dir, "absolute.py")),
		os.Symlink("../outside", filepath.Join(dir, "relative.py")),
		os.Symlink(".", filepath.Join(dir, "loop")),
		syscall.Mkfifo(filepath.Join(dir, "pipe.py"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	r := startWith(t, &config.Config{Modules: dir}, startWait)
	equal(t, r.mounted(), "__init__.py a.py b.py")
	equal(t, strings.Count(r.logged.String(), "is left out"), 4)
}

func TestAModulesDirectoryOverALimitIsRefused(t *testing.T) {
	for want, fill := range map[string]func(dir string) error{
		"no such file":      os.Remove,
		"limit of 32 MiB":   func(dir string) error { return os.Truncate(write(t, dir, "data", ""), maxModuleBytes+1) },
		"more than 16 deep": func(dir string) error { return os.MkdirAll(dir+strings.Repeat("/d", maxModuleDepth+1), 0o755) },
		"limit of 4096 files": func(dir string) (err error) {
			first := write(t, dir, "a.py", "")
			for i := range maxModuleEntries {
				err = errors.Join(err, os.Link(first, fmt.Sprint(first, i)))
			}
			return err
		},
	} {
		dir := t.TempDir()
		equal(t, fill(dir), nil)
		_, err := New(&config.Config{Modules: dir}, slog.New(slog.DiscardHandler))
		contains(t, fmt.Sprint(err), want)
	}
}
