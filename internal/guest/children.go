package guest

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// children starts processes as the user, and reaps them and every orphan.
type children struct {
	mu      sync.Mutex // held from a fork until its pid is in watched
	watched map[int]*child
}

type child struct {
	pid    int
	exited chan struct{}
	status syscall.WaitStatus // set before exited is closed
}

func newChildren() *children {
	c := &children{watched: map[int]*child{}}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	go func() {
		for range signals {
			c.reap()
		}
	}()
	return c
}

func (c *children) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		if child := c.watched[pid]; child != nil {
			delete(c.watched, pid)
			child.status = status
			close(child.exited)
		}
	}
}

func (c *children) spawn(argv, env []string, fds []int) (*child, error) {
	attr := &syscall.ProcAttr{
		Dir: workspace,
		Env: env,
		Sys: &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: userID, Gid: userID}},
	}
	for _, fd := range fds {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, err := syscall.ForkExec(argv[0], argv, attr)
	if errors.Is(err, unix.EACCES) {
		// The code locked itself out of the workspace, and needs an interpreter to undo that.
		attr.Dir = "/"
		pid, err = syscall.ForkExec(argv[0], argv, attr)
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", argv[0], err)
	}
	child := &child{pid: pid, exited: make(chan struct{})}
	c.watched[pid] = child
	return child, nil
}

func (c *child) alive() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

func (c *child) signal(sig syscall.Signal) {
	if c.alive() {
		_ = unix.Kill(c.pid, sig) // it may have exited since
	}
}

// exitCode gives the shell's number for how an exited child ended.
func (c *child) exitCode() int {
	if c.status.Signaled() {
		return 128 + int(c.status.Signal())
	}
	return c.status.ExitStatus()
}

// ending gives the same in words.
func (c *child) ending() string {
	if c.status.Signaled() {
		return "was killed by " + unix.SignalName(c.status.Signal())
	}
	return fmt.Sprintf("exited with code %d", c.status.ExitStatus())
}
