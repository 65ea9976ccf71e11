// Package session gives sandboxes their lives: it creates and ends sessions,
// queues their cells, holds those to their limits, and carries sessions across restarts.
//
// Lock order: session.life, then Manager.mu or session.mu.
package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/store"
)

const (
	maxSessions = 10_000
	lifetime    = 30 * 24 * time.Hour
)

var errStopping = api.Errorf(api.Unavailable, "the server is stopping; try again once it is back")

// Manager owns the sessions of one home.
type Manager struct {
	db        *store.Store
	launcher  *sandbox.Launcher
	pausedDir string // holds a checkpoint for each paused session
	node      string
	log       *slog.Logger
	setup     atomic.Pointer[setup]

	// ctx ends when Close begins to interrupt work, which it then waits for.
	ctx    context.Context
	cancel context.CancelCauseFunc
	work   sync.WaitGroup

	mu       sync.Mutex
	closing  bool
	sessions map[string]*session // by id
	names    map[string]*session // nil while the session is being created
}

// Open takes over the sessions in db, and whatever an earlier server left running.
func Open(db *store.Store, launcher *sandbox.Launcher, pausedDir string, cfg *config.Config, log *slog.Logger) (*Manager, error) {
	m := &Manager{
		db: db, launcher: launcher, pausedDir: pausedDir, log: log,
		sessions: map[string]*session{}, names: map[string]*session{},
	}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.node, _ = os.Hostname() // only a label
	if err := m.recover(); err != nil {
		return nil, err
	}
	if err := m.Configure(cfg); err != nil {
		return nil, err
	}
	m.work.Go(m.reclaimOrphans)
	m.work.Go(m.tidyUp)
	return m, nil
}

// join counts a call as work that Close waits for, and returns a context that Close ends.
func (m *Manager) join(ctx context.Context) (_ context.Context, leave func(), _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing {
		return nil, nil, errStopping
	}
	m.work.Add(1)
	ctx, release := endsWith(ctx, m.ctx)
	return ctx, func() { release(); m.work.Done() }, nil
}

// endsWith returns a context that also ends when other does, for the same cause.
func endsWith(ctx, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { stop(); cancel(nil) }
}

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// Create starts a session.
func (m *Manager) Create(ctx context.Context, options api.SessionOptions) (_ api.Session, err error) {
	settings, err := m.settle(options)
	if err != nil {
		return api.Session{}, err
	}
	ctx, leave, err := m.join(ctx)
	if err != nil {
		return api.Session{}, err
	}
	defer leave()
	if err := m.reserve(options.Name); err != nil {
		return api.Session{}, err
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	s := m.newSession(store.Session{ID: newID(api.SessionIDPrefix), Name: options.Name, Settings: settings, CreatedAt: now, ExpiresAt: now.Add(lifetime)})
	err = s.startAfresh(ctx)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		delete(m.names, options.Name)
		return api.Session{}, explain(ctx, err)
	}
	m.register(s)
	return s.describe(), nil
}

func (m *Manager) reserve(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.sessions) >= maxSessions {
		return api.Errorf(api.Overloaded, "this server has its limit of %d sessions; delete those that are no longer needed", maxSessions)
	}
	if _, taken := m.names[name]; taken {
		return api.Errorf(api.Conflict, "name: a session named %q exists; use it, delete it, or choose another name", name)
	}
	if name != "" {
		m.names[name] = nil
	}
	return nil
}

// Callers hold mu.
func (m *Manager) register(s *session) {
	m.sessions[s.id] = s
	if s.name != "" {
		m.names[s.name] = s
	}
}

// find returns the session with an id or name.
func (m *Manager) find(ref string) (*session, error) {
	m.mu.Lock()
	s := cmp.Or(m.sessions[ref], m.names[ref])
	m.mu.Unlock()
	if s != nil {
		return s, nil
	}
	ending, err := m.db.EndingOf(ref)
	if err != nil {
		return nil, err
	}
	return nil, goneError(ref, ending)
}

func goneError(ref string, ending store.Ending) error {
	switch ending {
	case store.Expired:
		return api.Errorf(api.SessionExpired, "session %s has expired, and its variables and files were removed; create a new one", ref)
	case store.Deleted:
		return api.Errorf(api.NotFound, "session %s was deleted; create a new one", ref)
	}
	return api.Errorf(api.NotFound, "there is no session %.140q; list the sessions, or create one", ref)
}

// Get describes a session without waking it.
func (m *Manager) Get(ref string) (api.Session, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Session{}, err
	}
	return s.describe(), nil
}

func (m *Manager) all() []*session {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.sessions))
}

// List returns a page of sessions, oldest first.
func (m *Manager) List(cursor string, limit int) (api.List[api.Session], error) {
	if _, id, _ := strings.Cut(cursor, "-"); cursor != "" && !api.IsSessionID(id) {
		return api.List[api.Session]{}, errBadCursor
	}
	sessions := slices.DeleteFunc(m.all(), func(s *session) bool { return s.position <= cursor })
	slices.SortFunc(sessions, func(a, b *session) int { return strings.Compare(a.position, b.position) })
	page := api.List[api.Session]{Items: []api.Session{}}
	if len(sessions) > limit {
		sessions, page.Next = sessions[:limit], &sessions[limit-1].position
	}
	for _, s := range sessions {
		page.Items = append(page.Items, s.describe())
	}
	return page, nil
}

// Delete ends a session in whatever state it is. Deleting it again, by id, does nothing.
func (m *Manager) Delete(ctx context.Context, ref string) error {
	_, leave, err := m.join(ctx)
	if err != nil {
		return err
	}
	defer leave()
	s, err := m.find(ref)
	if err == nil {
		return m.end(s, store.Deleted)
	}
	if ending, _ := m.db.EndingOf(ref); ending != "" {
		return nil
	}
	return err
}

func (m *Manager) end(s *session, ending store.Ending) error {
	if err := m.db.EndSession(s.id, ending, time.Now()); err != nil {
		return err
	}
	m.mu.Lock()
	delete(m.sessions, s.id)
	if m.names[s.name] == s {
		delete(m.names, s.name)
	}
	m.mu.Unlock()
	return s.destroy(goneError(s.id, ending))
}

// Close interrupts the cells that are running, and pauses every session that should last.
func (m *Manager) Close() (err error) {
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	m.cancel(errStopping)
	m.work.Wait()
	current := m.setup.Load()
	current.pool.Close()
	for _, s := range m.all() {
		if s.ephemeral {
			err = errors.Join(err, m.end(s, store.Deleted))
		} else if failure := s.pause(); failure != nil {
			err = errors.Join(err, fmt.Errorf("session %s could not be saved, and is left running for the next server: %w", s.id, failure))
		}
	}
	current.gateway.Close()
	return err
}
