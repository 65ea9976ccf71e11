// Package doctor checks whether a host can run Cubby, and says how to fix what it finds.
package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/cgroup"
	"github.com/cubby/cubby/internal/gvisor"
	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/image"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/server"
)

// Level says how bad a finding is.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning" // sandboxes run, with less than is promised
	Problem Level = "problem" // sandboxes cannot run
)

// Finding is the result of one check.
type Finding struct {
	Level  Level  `json:"level"`
	Topic  string `json:"topic"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

const (
	setupBytes   = 5 << 30
	sessionBytes = 1 << 30
)

// Examine checks the host. If set-up has been done, that includes starting a sandbox.
func Examine(ctx context.Context, h home.Home) []Finding {
	findings := []Finding{checkKernel(), checkNamespaces(), checkHome(h.Dir)}
	findings = append(findings, checkLimits()...)
	return append(findings, checkSandbox(ctx, h)...)
}

func checkKernel() Finding {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail
	release := unix.ByteSliceToString(name.Release[:])
	f := Finding{Level: OK, Topic: "kernel", Detail: fmt.Sprintf("Linux %s on %s", release, runtime.GOARCH)}
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // what cannot be read counts as too old
	switch ptraceScope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); {
	case runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		f.Level, f.Fix = Problem, "gVisor runs on amd64 and arm64 only"
	case major < 5 || major == 5 && minor < 7:
		f.Level, f.Fix = Problem, "upgrade to Linux 5.7 or later"
	case strings.TrimSpace(string(ptraceScope)) == "3":
		f.Level, f.Fix = Problem, "gVisor needs ptrace: set kernel.yama.ptrace_scope to 1 in /etc/sysctl.d, and reboot"
	}
	return f
}

func checkNamespaces() Finding {
	if err := gvisor.CheckNamespaces(); err != nil {
		detail, fix, _ := strings.Cut(err.Error(), "\n")
		return Finding{Problem, "namespaces", detail, fix}
	}
	return Finding{Level: OK, Topic: "namespaces", Detail: "this user can create those that gVisor needs"}
}

// nearest returns the directory in which dir would be created, or dir itself.
func nearest(dir string) string {
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

func checkHome(dir string) Finding {
	f := checkDirectory("home", dir, "CUBBY_HOME", sessionBytes)
	var disk unix.Statfs_t
	if f.Level == OK && unix.Statfs(nearest(dir), &disk) == nil && disk.Type == unix.TMPFS_MAGIC {
		return Finding{Warning, "home", dir + " is in memory, so sandboxes' files count against their memory limit", "point CUBBY_HOME at a disk"}
	}
	return f
}

func checkDirectory(topic, dir, variable string, wantBytes uint64) Finding {
	var disk unix.Statfs_t
	existing := nearest(dir) + "/"
	if err := unix.Access(existing, unix.W_OK|unix.X_OK); err != nil || unix.Statfs(existing, &disk) != nil {
		return Finding{Problem, topic, dir + " cannot be written", "point " + variable + " at a directory that you can write"}
	}
	free := disk.Bavail * uint64(disk.Bsize)
	f := Finding{Level: OK, Topic: topic, Detail: fmt.Sprintf("%s, with %s free", dir, humanize.IBytes(free))}
	if free < wantBytes {
		f.Level, f.Fix = Warning, fmt.Sprintf("free %s, or point %s at a larger disk", humanize.IBytes(wantBytes), variable)
	}
	return f
}

func checkLimits() (findings []Finding) {
	tree := cgroup.Discover()
	for _, warning := range server.DescribeGaps(tree.Gaps()) {
		findings = append(findings, Finding{Level: Warning, Topic: "limits", Detail: warning})
	}
	if len(findings) == 0 {
		return []Finding{{Level: OK, Topic: "limits", Detail: fmt.Sprintf("all are enforced; CPU and memory by cgroup v%d", tree.Version())}}
	}
	findings[len(findings)-1].Fix = server.CgroupAdvice
	return findings
}

func checkSandbox(ctx context.Context, h home.Home) []Finding {
	name := image.Names()[0]
	store, err := h.OpenAssets(nil)
	if err != nil {
		return []Finding{{Level: Problem, Topic: "assets", Detail: err.Error()}}
	}
	if sandbox.IsBuilt(store, name) {
		built := Finding{Level: OK, Topic: "set-up", Detail: fmt.Sprintf("gVisor and the %s image are in %s", name, h.Assets)}
		if err := server.SetUp(ctx, h, []string{name}, nil); err != nil {
			return []Finding{built, {Problem, "sandbox", err.Error(), "fix the problems above; in a container, allow it to create namespaces and use ptrace, as --privileged does"}}
		}
		return []Finding{built, {Level: OK, Topic: "sandbox", Detail: "one was started in gVisor, and answered"}}
	}
	setup := Finding{Warning, "set-up", "it has not been done, so no sandbox was tried", "run `cubby setup`; first use does so too"}
	if err := sandbox.Check(store, name); err != nil {
		setup = Finding{Level: Problem, Topic: "set-up", Detail: err.Error()}
	}
	return []Finding{checkDirectory("assets", h.Assets, "CUBBY_ASSETS", setupBytes), setup}
}
