package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// here is a container's directory as runsc sees it. A restore must be given the
// paths that the checkpoint was taken with, and this one never changes.
const here = "/proc/self/cwd"

const (
	maxOpenFiles = 8192
	// Memory-backed file systems. What they hold counts as the sandbox's memory.
	runSize     = "size=64m"
	serversSize = "size=128m"
)

// Disks are the file systems of a container. A restore needs the same as its checkpoint had.
type Disks struct {
	Root      string // an EROFS file
	Guest     string // an EROFS file for /opt/cubby, whose init is PID 1
	DiskBytes int64  // the size of the writable layer over Root
}

func writeBundle(dir string, disks Disks) error {
	config, err := json.Marshal(spec(disks.DiskBytes))
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600),
		os.Symlink(disks.Root, filepath.Join(dir, "root.erofs")),
		os.Symlink(disks.Guest, filepath.Join(dir, "guest.erofs")),
	)
}

func spec(diskBytes int64) specs.Spec {
	// Capabilities in gVisor's kernel, for PID 1 alone: users' code has none.
	capabilities := []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SYS_RESOURCE",
	}
	tmpfs := func(path, size string) specs.Mount {
		return specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: path, Options: []string{"nosuid", "nodev", "mode=755", size}}
	}
	return specs.Spec{
		Version:  specs.Version,
		Hostname: "cubby",
		Root:     &specs.Root{Path: here},
		Annotations: map[string]string{
			"dev.gvisor.spec.rootfs.source":  here + "/root.erofs",
			"dev.gvisor.spec.rootfs.type":    "erofs",
			"dev.gvisor.spec.rootfs.overlay": "dir=" + here,
			"dev.gvisor.spec.rootfs.options": fmt.Sprintf("size=%d", diskBytes),
		},
		Process: &specs.Process{
			Args:            []string{"/opt/cubby/init"},
			Cwd:             "/",
			NoNewPrivileges: true,
			Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
			Rlimits:         []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: maxOpenFiles, Hard: maxOpenFiles}},
		},
		Mounts: []specs.Mount{
			{Type: "erofs", Source: here + "/guest.erofs", Destination: "/opt/cubby", Options: []string{"ro"}},
			tmpfs("/run", runSize),
			tmpfs("/mnt", serversSize),
		},
		Linux: &specs.Linux{},
	}
}
