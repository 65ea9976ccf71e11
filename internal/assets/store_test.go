package assets

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// transcript collects progress lines.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func openStore(t *testing.T, dir string) (*Store, *transcript) {
	t.Helper()
	progress := &transcript{}
	store, err := Open(dir, progress)
	must(t, err)
	return store, progress
}

func recipeOf(key string, build func(context.Context, *Build) error) Recipe {
	return Recipe{Kind: "things", Key: Key(key), Title: "the thing", Build: build}
}

// counted returns a recipe for bin/tool and data, and how often it has run.
func counted(key, content string) (Recipe, *atomic.Int32) {
	runs := &atomic.Int32{}
	return recipeOf(key, func(_ context.Context, b *Build) error {
		runs.Add(1)
		return errors.Join(
			os.Mkdir(filepath.Join(b.Dir, "bin"), 0o700),
			os.WriteFile(filepath.Join(b.Dir, "bin", "tool"), []byte("#!/bin/sh\n"), 0o700),
			os.WriteFile(filepath.Join(b.Dir, "data"), []byte(content), 0o600),
		)
	}), runs
}

func ensure(t *testing.T, store *Store, r Recipe) Asset {
	t.Helper()
	asset, err := store.Ensure(t.Context(), r)
	must(t, err)
	return asset
}

func wantNoWork(t *testing.T, store *Store) {
	t.Helper()
	left, err := os.ReadDir(filepath.Join(store.Dir(), "work"))
	must(t, err)
	if len(left) > 0 {
		t.Errorf("work was left behind: %v", left)
	}
}

func TestBuiltAssetIsFoundWithoutWritingOrPrinting(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "assets")
	store, _ := openStore(t, dir)
	recipe, runs := counted("a", "content")
	if _, ok := store.Find(recipe); ok {
		t.Fatal("found an asset in an empty store")
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("looking in the store created it")
	}
	built := ensure(t, store, recipe)
	wantNoWork(t, store)

	// Modes do not stop root, so see whether the writable parts come back.
	must(t, errors.Join(os.RemoveAll(filepath.Join(dir, "locks")), os.Remove(filepath.Join(dir, "work"))))
	again, progress := openStore(t, dir)
	recipe.Needs = []Tool{{Command: "cubby-no-such-tool"}}
	if found := ensure(t, again, recipe); found != built || runs.Load() != 1 || progress.String() != "" {
		t.Errorf("got %v after %d builds, printing %q; want %v, 1 build and silence", found, runs.Load(), progress, built)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the store now holds %v; want only refs and things", entries)
	}
	must(t, again.Check(recipe))
}

func TestDigestFollowsContentNotKey(t *testing.T) {
	store, _ := openStore(t, t.TempDir())
	first, _ := counted("first", "same")
	second, _ := counted("second", "same")
	third, _ := counted("third", "SAME")
	a := ensure(t, store, first)
	before, err := os.Stat(a.Dir)
	must(t, err)
	if b := ensure(t, store, second); b != a {
		t.Errorf("equal content gave %v and %v", a, b)
	}
	if after, err := os.Stat(a.Dir); err != nil || !os.SameFile(before, after) {
		t.Errorf("a sound asset was replaced (%v)", err)
	}
	if c := ensure(t, store, third); c.Digest == a.Digest {
		t.Errorf("different content has the same digest, %s", c.Digest)
	}
	if a.Digest != "sha256:"+filepath.Base(a.Dir) {
		t.Errorf("%s is not kept under its digest, %s", a.Dir, a.Digest)
	}
}

func TestKeyKeepsPartsApart(t *testing.T) {
	if Key("ab", "c") == Key("a", "bc") || Key("a", "b") == Key("b", "a") {
		t.Error("different inputs have the same key")
	}
}

func TestAssetsArePublicWhateverTheUmask(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "assets")
	defer syscall.Umask(syscall.Umask(0o077))
	store, _ := openStore(t, dir)
	recipe, _ := counted("a", "content")
	ensure(t, store, recipe)
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || filepath.Base(filepath.Dir(path)) == "locks" {
			return err
		}
		want := fs.FileMode(0o644)
		if info.IsDir() || info.Name() == "tool" {
			want = 0o755
		}
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), want)
		}
		return nil
	}))
}

func TestDamagedAssetIsRebuilt(t *testing.T) {
	for name, damage := range map[string]func(dir, ref string) error{
		"asset deleted":  func(dir, _ string) error { return os.RemoveAll(dir) },
		"file deleted":   func(dir, _ string) error { return os.Remove(filepath.Join(dir, "bin", "tool")) },
		"file cut short": func(dir, _ string) error { return os.Truncate(filepath.Join(dir, "data"), 2) },
		"ref deleted":    func(_, ref string) error { return os.Remove(ref) },
		"ref cut short":  func(_, ref string) error { return os.Truncate(ref, 20) },
		"ref emptied":    func(_, ref string) error { return os.WriteFile(ref, []byte("[]"), 0o644) },
		"ref deleted and content changed": func(dir, ref string) error {
			return errors.Join(os.Remove(ref), os.WriteFile(filepath.Join(dir, "data"), []byte("CONTENT"), 0o644))
		},
	} {
		t.Run(name, func(t *testing.T) {
			store, _ := openStore(t, t.TempDir())
			recipe, runs := counted("a", "content")
			built := ensure(t, store, recipe)
			must(t, damage(built.Dir, store.refPath(recipe)))
			if _, ok := store.Find(recipe); ok {
				t.Error("Find returned the damaged asset")
			}
			ensure(t, store, recipe)
			found, _ := store.Find(recipe)
			data, err := os.ReadFile(filepath.Join(found.Dir, "data"))
			if found != built || string(data) != "content" || runs.Load() != 2 {
				t.Errorf("got %v holding %q (%v) after %d builds", found, data, err, runs.Load())
			}
			wantNoWork(t, store)
		})
	}
}

func TestFailedBuildPublishesNothing(t *testing.T) {
	for want, build := range map[string]func(context.Context, *Build) error{
		"produced no files": func(context.Context, *Build) error { return nil },
		"neither a regular file": func(_ context.Context, b *Build) error {
			return os.Symlink("elsewhere", filepath.Join(b.Dir, "link"))
		},
		"point CUBBY_ASSETS at a larger disk": func(_ context.Context, b *Build) error {
			return errors.Join(os.WriteFile(filepath.Join(b.Dir, "half"), nil, 0o644), syscall.ENOSPC)
		},
	} {
		store, _ := openStore(t, t.TempDir())
		recipe := recipeOf("a", build)
		if _, err := store.Ensure(t.Context(), recipe); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
		if _, ok := store.Find(recipe); ok {
			t.Errorf("%s: the failed build was published", want)
		}
		wantNoWork(t, store)
	}
}

func TestSecondRunWaitsForTheFirst(t *testing.T) {
	dir := t.TempDir()
	quick, runs := counted("a", "content")
	started, release := make(chan struct{}), make(chan struct{})
	slow := recipeOf("a", func(ctx context.Context, b *Build) error {
		close(started)
		<-release
		return quick.Build(ctx, b)
	})
	results := make(chan error)
	start := func(ctx context.Context, r Recipe) *transcript {
		store, progress := openStore(t, dir)
		go func() {
			_, err := store.Ensure(ctx, r)
			results <- err
		}()
		return progress
	}
	start(t.Context(), slow)
	<-started

	impatient, cancel := context.WithCancel(t.Context())
	for _, ctx := range []context.Context{t.Context(), impatient} {
		progress := start(ctx, quick)
		eventually(t, "a run to say that it waits", func() bool { return strings.HasPrefix(progress.String(), "Waiting") })
	}
	cancel()
	if err := <-results; !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled run returned %v", err)
	}

	// Another recipe neither waits nor sweeps away the build in progress.
	other, _ := counted("b", "other")
	start(t.Context(), other)
	must(t, <-results)

	close(release)
	must(t, errors.Join(<-results, <-results))
	if runs.Load() != 1 {
		t.Errorf("built %d times, want once", runs.Load())
	}
}

func TestLongStepShowsSignsOfLife(t *testing.T) {
	store, progress := openStore(t, t.TempDir())
	store.progress.tickInterval = time.Millisecond
	quick, _ := counted("a", "content")
	ensure(t, store, recipeOf("a", func(ctx context.Context, b *Build) error {
		b.Step("counting to %d", 3)
		eventually(t, "the step to be repeated", func() bool { return strings.Contains(progress.String(), "  counting to 3 (") })
		return quick.Build(ctx, b)
	}))
	lines := strings.Split(strings.TrimSpace(progress.String()), "\n")
	if lines[0] != "Building the thing" || !strings.HasPrefix(lines[len(lines)-1], "Built the thing in ") {
		t.Errorf("progress was:\n%s", progress)
	}
}

func TestOpenRefusesAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o644))
	if _, err := Open(path, nil); err == nil || !strings.Contains(err.Error(), "CUBBY_ASSETS") {
		t.Errorf("got %v, want advice on CUBBY_ASSETS", err)
	}
}
