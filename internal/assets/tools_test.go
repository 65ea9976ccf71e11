package assets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// onlyOnPath leaves nothing on PATH but the given shell scripts.
func onlyOnPath(t *testing.T, scripts map[string]string) {
	t.Helper()
	dir := t.TempDir()
	for name, body := range scripts {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body), 0o755))
	}
	t.Setenv("PATH", dir)
}

func TestMissingToolsAreNamedTogetherWithTheirFix(t *testing.T) {
	onlyOnPath(t, nil)
	const problems = "set-up needs go (not on PATH), gcc (not on PATH). To fix that:\n    "
	for _, test := range []struct {
		osRelease string
		isRoot    bool
		fix       string
	}{
		{"ID=debian\n", false, "sudo apt-get install -y gcc libc6-dev\n    " + Go.Otherwise},
		{"ID=rocky\nID_LIKE=\"rhel centos fedora\"\n", false, "sudo dnf install -y golang gcc"},
		{"VERSION_ID=1\nID=arch\n", true, "pacman -S --needed go gcc"},
		{"", false, Go.Otherwise + "\n    " + GCC.Otherwise},
	} {
		if got := fmt.Sprint(missing([]Tool{Go, GCC, Go}, test.osRelease, test.isRoot)); got != problems+test.fix {
			t.Errorf("on %q, got:\n%s\nwant:\n%s", test.osRelease, got, problems+test.fix)
		}
	}
}

func TestToolsThatWillNotDoCountAsMissing(t *testing.T) {
	must(t, Missing(Go, GCC))
	onlyOnPath(t, map[string]string{"go": "echo go1.19.8", "gcc": "exit 1"})
	const want = "go (go1.19.8 is older than go1.21), gcc (it cannot find the Linux headers)"
	if got := fmt.Sprint(Missing(Go, GCC)); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestMissingToolStopsABuildBeforeItStarts(t *testing.T) {
	store, progress := openStore(t, t.TempDir())
	recipe, runs := counted("a", "content")
	recipe.Needs = []Tool{{Command: "cubby-no-such-tool", Otherwise: "make one"}}
	_, err := store.Ensure(t.Context(), recipe)
	if err == nil || !strings.HasSuffix(err.Error(), "make one") || runs.Load() != 0 || progress.String() != "" {
		t.Errorf("got %v after %d builds, printing %q", err, runs.Load(), progress)
	}
}
