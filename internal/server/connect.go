package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/gofrs/flock"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
)

const (
	pollInterval = 10 * time.Millisecond
	// patience is how long a command waits for a server that is starting, or saving its sessions.
	patience = 15 * time.Minute
	// LocalURL is the address of a home's server, for a Connection's HTTP client.
	LocalURL = "http://cubby"
)

var errNoAnswer = errors.New("the home's server does not answer")

// Connection is a command's use of its home's server, which stays up until it is closed.
type Connection struct {
	HTTP *http.Client
	home.Notice
	// Started is true if this command started the server.
	Started bool
	body    io.Closer
}

// Close lets the server go idle.
func (c *Connection) Close() {
	_ = c.body.Close() // nothing was being read
	c.HTTP.CloseIdleConnections()
}

// call posts to a local route of whichever server has left its notice.
func call(ctx context.Context, h home.Home, path string, body []byte) (*Connection, error) {
	notice, err := h.ReadNotice()
	if err != nil {
		return nil, errNoAnswer
	}
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return h.Dial(ctx) }}
	c := &Connection{HTTP: &http.Client{Transport: transport}, Notice: notice}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, LocalURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+notice.Token)
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, errNoAnswer
	}
	if c.body = response.Body; response.StatusCode == http.StatusOK {
		return c, nil
	}
	defer c.Close()
	var refusal api.ErrorResponse
	if json.NewDecoder(response.Body).Decode(&refusal) != nil || refusal.Error.Code != api.Conflict && refusal.Error.Code != api.InvalidRequest {
		return nil, errNoAnswer // it is stopping, or the notice was its predecessor's
	}
	return nil, &refusal.Error
}

// retry calls try until it gives something else than errNoAnswer.
func retry(ctx context.Context, h home.Home, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		if err := try(); !errors.Is(err, errNoAnswer) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w; see %s, and end the process that holds %s", errNoAnswer, h.Path(logName), h.ServerLock().Path())
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Connect reaches the home's server, starting it in the background if none runs.
// A nil cfg takes whatever configuration it has.
func Connect(ctx context.Context, h home.Home, cfg *config.Config) (c *Connection, err error) {
	body, err := json.Marshal(cfg)
	if err != nil {
		return nil, err
	}
	var child *daemon
	err = retry(ctx, h, func() (err error) {
		// The hold outlasts a Ctrl-C, so that the command can still tidy up.
		if c, err = call(context.WithoutCancel(ctx), h, holdPath, body); !errors.Is(err, errNoAnswer) {
			return err
		}
		if child != nil {
			if exited, failure := child.hasExited(); failure != nil {
				return failure
			} else if !exited {
				return errNoAnswer
			}
		}
		owned, err := h.HasServer()
		if err == nil && !owned {
			child, err = startDaemon(h, body)
		}
		if err != nil {
			return err
		}
		return errNoAnswer
	})
	if err == nil {
		c.Started = child != nil && child.pid == c.PID
	}
	return c, err
}

// Stop stops the home's server and waits until it has saved its sessions. It reports whether there was one.
func Stop(ctx context.Context, h home.Home) (wasRunning bool, err error) {
	asked := "" // the token of the server that agreed to stop
	err = retry(ctx, h, func() error {
		if owned, err := h.HasServer(); err != nil || !owned {
			return err
		}
		wasRunning = true
		if notice, err := h.ReadNotice(); err == nil && asked != "" && notice.Token != asked {
			return nil // another command has started the next one
		}
		if c, err := call(ctx, h, stopPath, nil); err == nil {
			asked = c.Token
			c.Close()
		}
		return errNoAnswer
	})
	return wasRunning, err
}

// ErrOwned means that the home has a server, which does not give way.
var ErrOwned = errors.New("this home already has a server")

// takeOver takes the home's lock, from a background server if need be.
func takeOver(ctx context.Context, h home.Home, background bool) (*flock.Flock, error) {
	if err := h.Create(); err != nil {
		return nil, err
	}
	lock := h.ServerLock()
	return lock, retry(ctx, h, func() error {
		if locked, err := lock.TryLock(); err != nil || locked {
			return err
		}
		if background {
			return ErrOwned // the command that started us tries again
		}
		c, err := call(ctx, h, holdPath, []byte("null"))
		if err != nil {
			return err
		}
		c.Close()
		if !c.Background {
			return fmt.Errorf("%w, process %d; stop it with `cubby stop`, or use another CUBBY_HOME", ErrOwned, c.PID)
		}
		if c, err := call(ctx, h, yieldPath, nil); err == nil {
			c.Close()
		}
		return errNoAnswer
	})
}
