package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
)

const (
	socketName = "server.sock"
	noticeName = "server.json"
)

// Notice is what a running server leaves for the commands of its home.
type Notice struct {
	PID        int      `json:"pid"`
	Token      string   `json:"token"` // a key that lasts as long as this server
	Background bool     `json:"background"`
	Assets     string   `json:"assets"`
	Warnings   []string `json:"warnings"`
}

// Announce opens the home's Unix socket, and then posts the notice. Callers hold the server's lock.
func (h Home) Announce(notice Notice) (listener *net.UnixListener, err error) {
	if err := h.Withdraw(); err != nil {
		return nil, err
	}
	err = h.withSocketPath(func(path string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	text, err := json.Marshal(notice)
	if err == nil {
		err = errors.Join(os.Chmod(h.Path(socketName), 0o600), writePrivate(h.Path(noticeName), text))
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Withdraw removes what Announce made. Callers hold the server's lock.
func (h Home) Withdraw() error {
	for _, name := range []string{noticeName, socketName} {
		if err := os.Remove(h.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// ReadNotice returns the last server's notice. That server may have been killed since.
func (h Home) ReadNotice() (notice Notice, err error) {
	text, err := os.ReadFile(h.Path(noticeName))
	if err == nil {
		err = json.Unmarshal(text, &notice)
	}
	return notice, err
}

// Dial connects to the home's server.
func (h Home) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = h.withSocketPath(func(path string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// withSocketPath gives a short path to the socket, since the real one may be over the 107 bytes allowed.
func (h Home) withSocketPath(use func(path string) error) error {
	dir, err := os.Open(h.Dir)
	if err != nil {
		return err
	}
	return errors.Join(use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)), dir.Close())
}
