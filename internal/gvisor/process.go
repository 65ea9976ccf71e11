package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// bundleFlag, with a container's directory, is on the command line of runsc and of the sentry.
	bundleFlag = "--bundle="
	pidName    = "pid"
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
	// A sentry that is starting executes itself anew, and has no command line
	// meanwhile. So without a pid file, one look is not enough.
	quietLooks := 1
	if _, err := os.Stat(filepath.Join(dir, pidName)); err != nil {
		quietLooks = 10
	}
	for quiet := 0; quiet < quietLooks; quiet++ {
		found, err := killVisible(dir)
		if err != nil {
			return err
		}
		if found {
			quiet = 0
		}
		if quiet+1 < quietLooks {
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func killVisible(dir string) (found bool, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notProcess := strconv.Atoi(entry.Name())
		if notProcess != nil || !belongsTo(pid, dir) {
			continue
		}
		if p, gone := openProcess(pid, dir); gone == nil {
			found, err = true, errors.Join(err, p.kill())
		}
	}
	return found, err
}
