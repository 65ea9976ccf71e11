// Package gvisor drives runsc: it starts, checkpoints, restores and kills
// containers. Each has a directory of its own, which is all of its state.
package gvisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

const (
	containerID = "sandbox"
	// sidecarsFD names gvisor-bin/ for a sentry that, as nobody, may be unable to walk to it.
	sidecarsFD = 63
	pipeBytes  = 512 << 10
	// consoleBytes is how much runsc and PID 1 can write to their standard streams.
	consoleBytes = 16 << 10
)

// Launch describes a container to start.
type Launch struct {
	GVisor string // the directory that holds runsc
	Dir    string // the container's; it must exist and be empty
	Disks  Disks
	// Checkpoint is the directory to restore, or "" to boot.
	Checkpoint string
	// Spawn starts runsc. It is the chance to put it in a cgroup.
	Spawn func(*exec.Cmd) error
}

// Container is a running sandbox. It outlives the process that started it.
type Container struct {
	gvisor string
	dir    string
	sentry *process
}

// Start starts a container, and returns the host's end of its one channel.
func Start(ctx context.Context, launch Launch) (c *Container, _ wire.Channel, _ error) {
	guestIn, hostOut, inErr := os.Pipe()
	hostIn, guestOut, outErr := os.Pipe()
	host := wire.Channel{In: hostIn, Out: hostOut}
	err := errors.Join(inErr, outErr, writeBundle(launch.Dir, launch.Disks))
	if err == nil {
		err = launch.run(ctx, guestIn, guestOut)
	}
	wire.Channel{In: guestIn, Out: guestOut}.Close()
	if err == nil {
		c, err = Attach(launch.GVisor, launch.Dir)
	}
	if err != nil {
		host.Close()
		return nil, host, errors.Join(cmp.Or(CheckNamespaces(), err), KillAll(launch.Dir))
	}
	return c, host, nil
}

func (launch Launch) run(ctx context.Context, guestIn, guestOut *os.File) error {
	sidecars, err := os.Open(filepath.Join(launch.GVisor, "gvisor-bin"))
	if err != nil {
		return err
	}
	defer func() { _ = sidecars.Close() }()

	args := []string{"run"}
	if launch.Checkpoint != "" {
		args = []string{"restore", "--image-path=" + launch.Checkpoint}
	}
	args = append(args, "--detach", bundleFlag+launch.Dir, "--pid-file="+pidName,
		fmt.Sprintf("--pass-fd=%d:%[1]d", wire.GuestInFD), fmt.Sprintf("--pass-fd=%d:%[1]d", wire.GuestOutFD))
	cmd := runsc(ctx, launch.GVisor, launch.Dir, args...)
	for _, pipe := range []*os.File{guestIn, guestOut} {
		_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, pipeBytes) // refused past a user's quota, which only slows transfers
	}
	cmd.ExtraFiles = make([]*os.File, sidecarsFD-2)
	cmd.ExtraFiles[wire.GuestInFD-3], cmd.ExtraFiles[wire.GuestOutFD-3], cmd.ExtraFiles[sidecarsFD-3] = guestIn, guestOut, sidecars
	cmd.Env = append(cmd.Env, fmt.Sprintf("GVISOR_SIDECAR_BINARIES_DIR=/proc/self/fd/%d", sidecarsFD))
	if err := run(cmd, launch.Spawn); err != nil {
		return fmt.Errorf("runsc %s: %w", args[0], err)
	}
	return nil
}

// Attach returns the container that is running in dir, whichever process started it.
func Attach(gvisor, dir string) (*Container, error) {
	text, err := os.ReadFile(filepath.Join(dir, pidName))
	if err != nil {
		return nil, err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return nil, err
	}
	sentry, err := openProcess(pid, dir)
	if err != nil {
		return nil, err
	}
	return &Container{gvisor: gvisor, dir: dir, sentry: sentry}, nil
}

// Kill ends the container and waits until it has gone. Call it once.
func (c *Container) Kill() error { return c.sentry.kill() }

// Release lets go of the container and leaves it running. Call it in place of Kill.
func (c *Container) Release() error { return unix.Close(c.sentry.pidfd) }

func runsc(ctx context.Context, gvisor, dir string, args ...string) *exec.Cmd {
	flags := []string{
		"--root=" + here, "--overlay2=root:dir=" + here, "--network=none", "--ignore-cgroups", "--host-settings=ignore",
		// This puts the sentry in a user namespace of its own, with no access to the host's files.
		"--directfs=false",
	}
	cmd := exec.CommandContext(ctx, filepath.Join(gvisor, "runsc"), append(append(flags, args...), containerID)...)
	cmd.Dir = dir
	cmd.Env = []string{} // nothing of the server's
	// A Ctrl-C in the server's terminal is for the server to act on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

// run gives cmd a console that cannot grow, since the container inherits it.
// It cannot be /dev/null: runsc changes the owner of its standard streams.
func run(cmd *exec.Cmd, spawn func(*exec.Cmd) error) error {
	fd, err := unix.MemfdCreate("console", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return err
	}
	console := os.NewFile(uintptr(fd), "console")
	defer func() { _ = console.Close() }()
	if err := console.Truncate(consoleBytes); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(console.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = console, console, console
	if err := spawn(cmd); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		said, _ := io.ReadAll(io.NewSectionReader(console, 0, consoleBytes))
		cause, _, _ := strings.Cut(strings.Trim(string(said), "\x00\n"), "\ngoroutine ")
		return fmt.Errorf("%w: %s", err, cause)
	}
	return nil
}
