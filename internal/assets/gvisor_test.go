package assets

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cubby/cubby/internal/testenv"
)

func TestGVisorIsStampedAndComplete(t *testing.T) {
	store, err := Open(testenv.Assets(t), t.Output())
	must(t, err)
	gvisor := ensure(t, store, GVisor())

	out, err := exec.Command(filepath.Join(gvisor.Dir, "runsc"), "--version").Output()
	if !strings.HasPrefix(string(out), "runsc version "+GVisorVersion+"\n") {
		t.Errorf("runsc --version printed %q (%v)", out, err)
	}
	for _, name := range []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter", "runsc-fd-parking"} {
		if _, err := exec.LookPath(filepath.Join(gvisor.Dir, "gvisor-bin", name)); err != nil {
			t.Error(err)
		}
	}
}

// A stale stamp would let checkpoints be restored by a gVisor that did not write them.
func TestGVisorStampHasThePinnedDate(t *testing.T) {
	if pin := gvisorModule + " v0.0.0-" + strings.TrimPrefix(GVisorVersion, "cubby-"); !strings.Contains(gvisorGoMod, pin) {
		t.Errorf("go.mod.txt does not have %s: update GVisorVersion", pin)
	}
}
