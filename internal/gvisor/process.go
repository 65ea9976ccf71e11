package gvisor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// bundleFlag, with a container's directory, is on the command line of runsc and of the sentry.
	bundleFlag = "--bundle="
	killWait   = 30 * time.Second
)

var errGone = errors.New("the sandbox is not running")

// process is held by a pidfd, so a signal can never reach a stranger with a reused pid.
type process struct{ pidfd int }

func openProcess(pid int, dir string) (*process, error) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, errGone
	}
	if err != nil {
		return nil, fmt.Errorf("pidfd_open, which needs Linux 5.3: %w", err)
	}
	if !belongsTo(pid, dir) {
		return nil, errors.Join(errGone, unix.Close(pidfd))
	}
	return &process{pidfd}, nil
}

func belongsTo(pid int, dir string) bool {
	commandLine, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return slices.Contains(strings.Split(string(commandLine), "\x00"), bundleFlag+dir)
}

func (p *process) kill() error {
	defer func() { _ = unix.Close(p.pidfd) }()
	if err := unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, int(killWait.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
		case err == nil && n == 0:
			return fmt.Errorf("the sandbox is still there %s after it was killed", killWait)
		default:
			return err
		}
	}
}

// KillAll ends whatever runs for the container in dir, even if it is still starting.
func KillAll(dir string) error {
	for {
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return err
		}
		found := false
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || !belongsTo(pid, dir) {
				continue
			}
			if p, err := openProcess(pid, dir); err == nil {
				found = true
				if err := p.kill(); err != nil {
					return err
				}
			}
		}
		// A runsc may have started its sentry just before it was killed.
		if !found {
			return nil
		}
	}
}
