package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/durable"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/store"
)

// pauseTimeout bounds the saving of one session.
const pauseTimeout = 10 * time.Minute

// session is live (box), left running by a killed server (orphan), paused (a
// checkpoint on disk), or none of these: lost, to start afresh and say so.
type session struct {
	m         *Manager
	id, name  string
	position  string // sorts by age
	ephemeral bool
	ctx       context.Context // ends with the session
	cancel    context.CancelCauseFunc
	calls     callLog
	queue     queue
	finished  bool       // a final cell has run; the turn in queue guards it
	editing   sync.Mutex // an edit reads a file and writes it back

	// life is held through every change of state. box and orphan change only under it.
	life   sync.Mutex
	orphan string

	mu       sync.Mutex
	record   store.Session
	box      *sandbox.Sandbox
	running  *execution
	users    int
	lastUsed time.Time
}

func (m *Manager) newSession(record store.Session) *session {
	s := &session{
		m: m, id: record.ID, name: record.Name, ephemeral: record.Settings.Ephemeral, record: record,
		position: fmt.Sprintf("%013d-%s", record.CreatedAt.UnixMilli(), record.ID), lastUsed: time.Now(),
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

func (s *session) checkpoint() string { return filepath.Join(s.m.pausedDir, s.id) }

func (s *session) isPaused() bool {
	_, err := os.Stat(s.checkpoint())
	return !errors.Is(err, fs.ErrNotExist)
}

func (s *session) snapshot() (store.Session, *sandbox.Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record, s.box
}

func (s *session) describe() api.Session {
	record, box := s.snapshot()
	d := api.Session{
		ID: s.id, State: api.Paused, Image: record.Settings.Image, Limits: record.Settings.Limits,
		Metadata: record.Settings.Metadata, Node: s.m.node, CreatedAt: record.CreatedAt, ExpiresAt: record.ExpiresAt,
	}
	if s.name != "" {
		d.Name = &s.name
	}
	if d.Metadata == nil {
		d.Metadata = json.RawMessage("{}")
	}
	if box != nil && box.Alive() {
		d.State = api.Running
	}
	return d
}

// enter begins a call on a session, with a context that ends if the session or the server does.
func (m *Manager) enter(ctx context.Context, ref string) (_ context.Context, _ *session, leave func(), err error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, nil, nil, err
	}
	ctx, leaveManager, err := m.join(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	ctx, release := endsWith(ctx, s.ctx)
	s.countUser(+1)
	return ctx, s, func() { s.countUser(-1); release(); leaveManager() }, nil
}

func (s *session) countUser(delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users, s.lastUsed = s.users+delta, time.Now()
}

// live returns the session's sandbox, waking or replacing it if need be.
func (s *session) live(ctx context.Context) (*sandbox.Sandbox, error) {
	s.life.Lock()
	defer s.life.Unlock()
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	if s.box != nil && s.box.Alive() {
		return s.box, nil
	}
	err := s.wake(ctx)
	if errors.Is(err, sandbox.ErrLost) {
		s.m.log.Warn("a session lost its sandbox, and starts afresh", "session", s.id, "error", err)
		s.setStateLost(true)
		if err = os.RemoveAll(s.checkpoint()); err == nil {
			err = s.startAfresh(ctx)
		}
	}
	return s.box, err
}

// Callers hold life.
func (s *session) wake(ctx context.Context) error {
	if dead := s.swapBox(nil); dead != nil {
		dead.Discard()
		return sandbox.ErrLost
	}
	if err := s.reclaim(ctx); err != nil {
		return err
	}
	if !s.isPaused() {
		return sandbox.ErrLost
	}
	record, _ := s.snapshot()
	box, err := s.m.launcher.Wake(ctx, s.checkpoint(), record.Settings.Limits)
	if err != nil {
		return fmt.Errorf("waking session %s: %w", s.id, err)
	}
	// Memory that has run once is never run again: it could repeat tool calls.
	return s.install(box, func() error {
		spent := s.checkpoint() + ".spent"
		if err := errors.Join(os.RemoveAll(spent), os.Rename(s.checkpoint(), spent)); err != nil {
			return err
		}
		if err := errors.Join(durable.Sync(s.m.pausedDir), os.RemoveAll(spent)); err != nil {
			s.m.log.Warn("cannot remove a spent checkpoint", "session", s.id, "error", err)
		}
		return nil
	})
}

// reclaim turns an orphan into a checkpoint. Callers hold life.
func (s *session) reclaim(ctx context.Context) error {
	if s.orphan == "" {
		return nil
	}
	// A checkpoint that is cut short could take the sandbox with it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pauseTimeout)
	defer cancel()
	err := s.m.launcher.Reclaim(ctx, s.orphan, s.checkpoint())
	if err == nil || errors.Is(err, sandbox.ErrLost) || s.isPaused() {
		s.orphan = ""
	}
	return err
}

// Callers hold life, or have the only reference to s.
func (s *session) startAfresh(ctx context.Context) error {
	record, _ := s.snapshot()
	box, err := s.m.newSandbox(ctx, record.Settings)
	if err != nil {
		return err
	}
	return s.install(box, func() error { return nil })
}

// install records a sandbox as the session's, and then commits to it.
func (s *session) install(box *sandbox.Sandbox, commit func() error) error {
	s.mu.Lock()
	s.record.Sandbox, s.record.Settings.Image = box.ID, box.Image()
	err := s.m.db.SaveSession(s.record)
	s.mu.Unlock()
	if err == nil {
		err = commit()
	}
	if err != nil {
		box.Discard()
		return err
	}
	box.HandleTools(s.m.toolHandler(&s.calls))
	s.swapBox(box)
	return nil
}

func (s *session) swapBox(box *sandbox.Sandbox) (old *sandbox.Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.box = s.box, box
	return old
}

// setStateLost notes a loss that no execution has reported, or clears it, and returns what was noted before.
func (s *session) setStateLost(lost bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if was, s.record.StateLost = s.record.StateLost, lost; was != lost {
		if err := s.m.db.SaveSession(s.record); err != nil {
			s.m.log.Warn("cannot record a session's state", "session", s.id, "error", err)
		}
	}
	return was
}

func (s *session) pause() error {
	s.life.Lock()
	defer s.life.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), pauseTimeout)
	defer cancel()
	box := s.swapBox(nil)
	switch {
	case box == nil:
		return ignoreLoss(s.reclaim(ctx))
	case !box.Alive():
		return box.Destroy()
	}
	err := box.Pause(ctx, s.checkpoint())
	if _, gone := os.Stat(s.m.pausedDir); err != nil && errors.Is(gone, fs.ErrNotExist) {
		return box.Destroy() // with the home removed, no server will ever take it back
	}
	return err
}

// ignoreLoss leaves a loss for the session's next call to report.
func ignoreLoss(err error) error {
	if errors.Is(err, sandbox.ErrLost) {
		return nil
	}
	return err
}

// destroy fails the session's calls with cause, and removes all that it has.
func (s *session) destroy(cause error) (err error) {
	s.cancel(cause)
	s.life.Lock()
	defer s.life.Unlock()
	if box := s.swapBox(nil); box != nil {
		err = box.Destroy()
	}
	if s.orphan != "" {
		err, s.orphan = s.m.launcher.Sweep(s.orphan), ""
	}
	return errors.Join(err, os.RemoveAll(s.checkpoint()))
}
