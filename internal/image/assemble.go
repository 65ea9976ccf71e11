package image

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cubby/cubby/internal/assets"
)

// assemble runs assemble.sh in gVisor. Its kernel keeps the owners of the files
// in its overlay, so the build needs no ids of the host's beyond the user's own.
func (w *workshop) assemble(ctx context.Context, gvisor assets.Asset) error {
	config, err := json.Marshal(w.spec())
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(w.Scratch, "config.json"), config, 0o600); err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(gvisor.Dir, "runsc"),
		"--root", filepath.Join(w.Scratch, "runsc"), "--network=none", "--ignore-cgroups",
		"--overlay2=root:dir="+w.Scratch,
		"run", "--bundle", w.Scratch, "cubby-image-build")
	cmd.SysProcAttr = ownNamespaces()
	cmd.Stdout = &stepWriter{build: w.Build}
	if err := w.Run(ctx, cmd); err != nil {
		return fmt.Errorf("install packages inside gVisor: %w\nthis needs 3 GiB free for CUBBY_ASSETS, and `cubby doctor` says whether gVisor can run here", err)
	}
	return nil
}

func (w *workshop) spec() specs.Spec {
	// Capabilities in gVisor's kernel, not the host's.
	capabilities := []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_SETGID", "CAP_SETUID",
		"CAP_SYS_ADMIN", "CAP_SYS_CHROOT",
	}
	return specs.Spec{
		Version:  specs.Version,
		Hostname: "cubby",
		Root:     &specs.Root{Path: w.builder},
		Process: &specs.Process{
			Args: []string{"/bin/sh", "/build/assemble.sh"},
			Env:  []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8", "HOME=/tmp"},
			Cwd:  "/",
			Capabilities: &specs.LinuxCapabilities{
				Bounding: capabilities, Effective: capabilities, Permitted: capabilities,
			},
		},
		Mounts: []specs.Mount{
			{Type: "bind", Source: w.supplies, Destination: "/build", Options: []string{"ro"}},
			{Type: "bind", Source: w.Dir, Destination: "/out", Options: []string{"rw"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.MountNamespace},
			{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
		}},
	}
}

// ownNamespaces makes a command root, in a mount namespace that takes its
// mounts with it when it ends.
func ownNamespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		attr.Cloneflags = syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// stepWriter announces each line written to it as a step of the build.
type stepWriter struct {
	build   *assets.Build
	pending []byte
}

func (s *stepWriter) Write(p []byte) (int, error) {
	s.pending = append(s.pending, p...)
	for {
		line, rest, complete := bytes.Cut(s.pending, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		s.build.Step("%s", line)
		s.pending = rest
	}
}
