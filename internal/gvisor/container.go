// Package gvisor drives runsc: it starts, checkpoints, restores and kills
// containers. Each has a directory of its own, which is all of its state.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	containerID = "sandbox"
	// channelFD is the guest's end of the channel, in runsc and in PID 1.
	channelFD = 3
	// sidecarsFD names gvisor-bin/ for a sentry that, as nobody, may be unable to walk to it.
	sidecarsFD = 63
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
func Start(ctx context.Context, launch Launch) (*Container, *net.UnixConn, error) {
	if err := writeBundle(launch.Dir, launch.Disks); err != nil {
		return nil, nil, err
	}
	channel, guestEnd, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	var c *Container
	if err = errors.Join(launch.run(ctx, guestEnd), guestEnd.Close()); err == nil {
		c, err = Attach(launch.GVisor, launch.Dir)
	}
	if err != nil {
		return nil, nil, errors.Join(CheckNamespaces(), err, channel.Close(), KillAll(launch.Dir))
	}
	return c, channel, nil
}

func (launch Launch) run(ctx context.Context, guestEnd *os.File) error {
	sidecars, err := os.Open(filepath.Join(launch.GVisor, "gvisor-bin"))
	if err != nil {
		return err
	}
	defer func() { _ = sidecars.Close() }()

	args := []string{"run"}
	if launch.Checkpoint != "" {
		args = []string{"restore", "--image-path=" + launch.Checkpoint}
	}
	args = append(args, "--detach", bundleFlag+launch.Dir, "--pid-file=pid", fmt.Sprintf("--pass-fd=%d:%[1]d", channelFD))
	cmd := runsc(ctx, launch.GVisor, launch.Dir, args...)
	cmd.ExtraFiles = make([]*os.File, sidecarsFD-2)
	cmd.ExtraFiles[channelFD-3], cmd.ExtraFiles[sidecarsFD-3] = guestEnd, sidecars
	cmd.Env = append(cmd.Env, fmt.Sprintf("GVISOR_SIDECAR_BINARIES_DIR=/proc/self/fd/%d", sidecarsFD))
	if err := run(cmd, launch.Spawn); err != nil {
		return fmt.Errorf("runsc %s: %w", args[0], err)
	}
	return nil
}

// Attach returns the container that is running in dir, whichever process started it.
func Attach(gvisor, dir string) (*Container, error) {
	text, err := os.ReadFile(filepath.Join(dir, "pid"))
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
		return fmt.Errorf("%w: %s", err, strings.Trim(string(said), "\x00\n"))
	}
	return nil
}

func socketPair() (host *net.UnixConn, guest *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	hostFile, guest := os.NewFile(uintptr(fds[0]), "channel"), os.NewFile(uintptr(fds[1]), "channel")
	conn, err := net.FileConn(hostFile)
	if err = errors.Join(err, hostFile.Close()); err != nil {
		return nil, nil, errors.Join(err, guest.Close())
	}
	return conn.(*net.UnixConn), guest, nil
}
