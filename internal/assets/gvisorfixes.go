package assets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// sourceFix inserts code before the one place in a file where some text stands.
type sourceFix struct{ file, before, insert string }

// gvisorFixes let a sandbox with an EROFS root keep its overlay on disk. runsc
// makes the overlay's file only when it starts a gofer, and such a sandbox has
// none. They touch the launcher alone, not the kernel that confines the guest.
var gvisorFixes = []sourceFix{
	{
		file:   "runsc/container/container.go",
		before: "\t\tcu.Release()\n\t\treturn ioFiles, nil, nil, nil, nil\n",
		insert: `		if stores, err := c.createGoferFilestores(conf.GetOverlay2(), mountHints); err != nil || len(stores) > 0 {
			cu.Release()
			return ioFiles, stores, nil, nil, err
		}
`,
	},
	{
		file:   "runsc/container/container.go",
		before: "\t// Handle rootfs first.\n\trootfsConf := c.GoferMountConfs[0]\n",
		insert: `	if c.GoferPid.Load() == 0 {
		goferRootfs = "/"
	}
`,
	},
}

func (f sourceFix) apply(root string) error {
	path := filepath.Join(root, f.file)
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if n := strings.Count(string(source), f.before); n != 1 {
		return fmt.Errorf("a fix for %s matches %d places, where it should match one", f.file, n)
	}
	return os.WriteFile(path, []byte(strings.Replace(string(source), f.before, f.insert+f.before, 1)), 0o644)
}
