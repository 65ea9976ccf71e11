package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cubby/cubby/internal/cgroup"
)

// watchForLeaks fails a test that leaves a sandbox, mount, cgroup or goroutine behind.
func watchForLeaks(t *testing.T, dir string) {
	goroutines := goleak.IgnoreCurrent()
	before := leftovers(dir)
	t.Cleanup(func() {
		for _, left := range leftovers(dir) {
			if !slices.Contains(before, left) {
				t.Errorf("left behind: %s", left)
			}
		}
		goleak.VerifyNone(t, goroutines)
	})
}

var cgroups = cgroup.Discover()

func leftovers(dir string) (found []string) {
	for _, pid := range processesOf(dir) {
		found = append(found, "the process "+pid)
	}
	for _, pattern := range []string{"sandboxes/*", "setup/*/sandboxes/*"} {
		found = append(found, must(filepath.Glob(filepath.Join(dir, pattern)))...)
	}
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/mountinfo")))) {
		if strings.Contains(line, dir) {
			found = append(found, "the mount "+line)
		}
	}
	for _, example := range cgroups.Group("").Dirs {
		for _, group := range must(filepath.Glob(filepath.Join(filepath.Dir(example), "cubby-*"))) {
			// One whose maker is alive may belong to another package's tests.
			var maker int
			_, _ = fmt.Sscanf(filepath.Base(group), "cubby-%d", &maker)
			if maker == os.Getpid() || !isRunning(maker) {
				found = append(found, "the cgroup "+group)
			}
		}
	}
	return found
}

func isRunning(pid int) bool {
	commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // a zombie's is empty
	return len(commandLine) > 0
}

// processesOf lists the sentries of a home.
func processesOf(dir string) (pids []string) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if commandLine, _ := os.ReadFile(path); strings.Contains(string(commandLine), "--bundle="+dir+"/") {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}

func TestTheLeakCheckSeesALiveSandbox(t *testing.T) {
	c := start(t)
	c.session(slim)
	found := strings.Join(leftovers(c.home.Dir), "\n")
	contains(t, "what is running", found, "the process ", c.home.Path("sandboxes"))
	equal(t, "a cgroup was seen", strings.Contains(found, "the cgroup "), len(cgroups.Group("").Dirs) > 0)
}
