package server

import (
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/httpapi"
	"github.com/cubby/cubby/internal/session"
)

// The routes that only the home's own commands use, on its Unix socket.
const (
	// holdPath keeps the server up, with the configuration in the body if there is one, until the caller hangs up.
	holdPath = "/local/hold"
	stopPath = "/local/stop"
	// yieldPath stops the server once the commands that are using it have finished.
	yieldPath = "/local/yield"
)

const (
	maxConfigBytes = 16 << 20
	watchInterval  = 500 * time.Millisecond
	yieldPatience  = time.Minute
	// settleTime lets a command that has just ended be seen to have.
	settleTime = 250 * time.Millisecond
)

// localAPI serves those routes, and knows whether anything is at work.
type localAPI struct {
	token    string
	sessions *session.Manager
	stopping <-chan struct{}
	stop     func()

	mu         sync.Mutex // held while the configuration changes, so that no work begins
	active     int
	lastActive time.Time
}

func (l *localAPI) count(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active, l.lastActive = l.active+delta, time.Now()
}

func (l *localAPI) isIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active == 0
}

func (l *localAPI) awaitIdle(patience time.Duration) {
	for deadline := time.Now().Add(patience); !l.isIdle() && time.Now().Before(deadline); {
		select {
		case <-time.After(pollInterval):
		case <-l.stopping:
			return
		}
	}
}

func (l *localAPI) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" {
			l.count(+1)
			defer l.count(-1)
		}
		next.ServeHTTP(w, r)
	})
}

func (l *localAPI) routes(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if subtle.ConstantTimeCompare([]byte(token), []byte(l.token)) != 1 {
			next.ServeHTTP(w, r)
			return
		}
		switch r.URL.Path {
		case holdPath:
			l.hold(w, r)
		case yieldPath:
			l.awaitIdle(yieldPatience)
			l.stop()
		case stopPath:
			l.stop()
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (l *localAPI) hold(w http.ResponseWriter, r *http.Request) {
	var wanted *config.Config
	body, err := io.ReadAll(io.LimitReader(r.Body, maxConfigBytes))
	if err == nil {
		err = json.Unmarshal(body, &wanted)
	}
	if err != nil {
		httpapi.WriteError(w, &api.Error{Code: api.InvalidRequest, Message: "the server cannot read this command's configuration; run `cubby stop` and try again"})
		return
	}
	if failure := l.admit(wanted); failure != nil {
		httpapi.WriteError(w, failure)
		return
	}
	defer l.count(-1)
	if http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
		case <-l.stopping:
		}
	}
}

// admit counts a command as at work, with its configuration in force.
func (l *localAPI) admit(wanted *config.Config) *api.Error {
	differs := func() bool { return wanted != nil && wanted.Digest() != l.sessions.Config().Digest() }
	if differs() {
		l.awaitIdle(settleTime)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.stopping:
		return &api.Error{Code: api.Unavailable, Message: "the server is stopping"}
	default:
	}
	if differs() {
		if l.active > 0 {
			return &api.Error{Code: api.Conflict, Message: "this home's server is at work with another configuration; " +
				"wait for that work, leave out --config and --mcp, run `cubby stop`, or use another CUBBY_HOME"}
		}
		if err := l.sessions.Configure(wanted); err != nil {
			return &api.Error{Code: api.InvalidRequest, Message: err.Error()}
		}
	}
	l.active++
	return nil
}

func (l *localAPI) stopWhenUnneeded(lock *flock.Flock, idleExit time.Duration) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-l.stopping:
			return
		case <-ticker.C:
			homeless := isHomeless(lock)
			// Under the lock, so that no command is admitted in between.
			l.mu.Lock()
			if homeless || l.active == 0 && time.Since(l.lastActive) >= idleExit {
				l.stop()
			}
			l.mu.Unlock()
		}
	}
}

// isHomeless reports whether the home was removed, even if another has been made in its place.
func isHomeless(lock *flock.Flock) bool {
	held, heldErr := lock.Stat()
	current, err := os.Stat(lock.Path())
	return os.IsNotExist(err) || heldErr == nil && err == nil && !os.SameFile(held, current)
}
