package assets

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// hangVariable makes the test binary run a build that never ends, in the store
// that it names.
const hangVariable = "CUBBY_TEST_HANG_IN"

func TestMain(m *testing.M) {
	if dir := os.Getenv(hangVariable); dir != "" {
		store, err := Open(dir, nil)
		if err == nil {
			_, err = store.Ensure(context.Background(), hanging(dir))
		}
		fmt.Fprintln(os.Stderr, "the build ended:", err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// hanging starts a grandchild, writes its id to dir/pid and waits for it.
func hanging(dir string) Recipe {
	return recipeOf("hang", func(ctx context.Context, b *Build) error {
		return b.Run(ctx, exec.Command("sh", "-c", `touch "$1/half"; sleep 600 & echo $! >"$2/pid"; wait`, "sh", b.Dir, dir))
	})
}

// awaitGrandchild waits for hanging's grandchild to start, and returns a
// function that reports whether it has died.
func awaitGrandchild(t *testing.T, dir string) (dead func() bool) {
	t.Helper()
	var pid []byte
	eventually(t, "the build to start", func() bool {
		pid, _ = os.ReadFile(filepath.Join(dir, "pid"))
		return len(pid) > 0
	})
	return func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	}
}

func TestKilledBuildLeavesNoProcessAndIsCleanedUp(t *testing.T) {
	for name, nextKey := range map[string]string{"same recipe next": "hang", "another recipe next": "other"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			victim := exec.CommandContext(t.Context(), os.Args[0])
			victim.Env = append(os.Environ(), hangVariable+"="+dir)
			victim.Stderr = os.Stderr
			must(t, victim.Start())
			dead := awaitGrandchild(t, dir)
			must(t, victim.Process.Kill())
			_ = victim.Wait()
			eventually(t, "the build's grandchild to die", dead)

			store, _ := openStore(t, dir)
			if _, ok := store.Find(hanging(dir)); ok {
				t.Error("half a build was published")
			}
			next, _ := counted(nextKey, "content")
			if _, err := os.Stat(filepath.Join(ensure(t, store, next).Dir, "half")); err == nil {
				t.Error("the killed build's file is in the new asset")
			}
			wantNoWork(t, store)
		})
	}
}

func TestCancellingKillsTheBuild(t *testing.T) {
	dir := t.TempDir()
	store, _ := openStore(t, dir)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := store.Ensure(ctx, hanging(dir))
		result <- err
	}()
	dead := awaitGrandchild(t, dir)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	eventually(t, "the build's grandchild to die", dead)
	wantNoWork(t, store)
}

func TestFailedCommandReportsTheTailOfItsOutput(t *testing.T) {
	store, _ := openStore(t, t.TempDir())
	_, err := store.Ensure(t.Context(), recipeOf("a", func(ctx context.Context, b *Build) error {
		return b.Run(ctx, exec.Command("sh", "-c", "seq 10000; echo the cause >&2; exit 3"))
	}))
	message := fmt.Sprint(err)
	if !strings.HasPrefix(message, "build the thing: sh: exit status 3\n") ||
		!strings.HasSuffix(message, "\n    10000\n    the cause") || strings.Count(message, "\n") != tailLines {
		t.Errorf("got error:\n%s", message)
	}
}

func TestGoIgnoresTheUsersSettings(t *testing.T) {
	settings := filepath.Join(t.TempDir(), "env")
	must(t, os.WriteFile(settings, []byte("GOFLAGS=-mod=nonsense\n"), 0o644))
	for name, value := range map[string]string{
		"GOENV": settings, "GOFLAGS": "-race", "GOOS": "windows", "GOARCH": "386", "CGO_ENABLED": "1", "GOWORK": "/nowhere/go.work",
	} {
		t.Setenv(name, value)
	}
	store, _ := openStore(t, t.TempDir())
	asset := ensure(t, store, recipeOf("a", func(ctx context.Context, b *Build) error {
		return errors.Join(
			os.WriteFile(filepath.Join(b.Scratch, "go.mod"), []byte("module hello\n"), 0o644),
			os.WriteFile(filepath.Join(b.Scratch, "main.go"), []byte(`package main; func main() { print("hello") }`), 0o644),
			b.Go(ctx, b.Scratch, nil, "build", "-trimpath", "-o", filepath.Join(b.Dir, "hello")),
		)
	}))
	program := filepath.Join(asset.Dir, "hello")
	if out, err := exec.Command(program).CombinedOutput(); string(out) != "hello" {
		t.Errorf("the program printed %q (%v)", out, err)
	}
	if info, err := buildinfo.ReadFile(program); err != nil || !strings.Contains(info.String(), "CGO_ENABLED=0") {
		t.Errorf("the program was built with %v (%v)", info, err)
	}
}
