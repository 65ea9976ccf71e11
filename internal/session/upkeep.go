package session

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cubby/cubby/internal/store"
)

const (
	tidyInterval = 10 * time.Second
	// ephemeralIdle is how long an ephemeral session outlives its last call.
	ephemeralIdle = time.Minute
	// How long the id of an ended session gets a better answer than "no such session".
	deletedMemory = 24 * time.Hour
	expiredMemory = 365 * 24 * time.Hour
)

// recover loads the sessions, and removes whatever on disk belongs to none of them.
func (m *Manager) recover() error {
	records, err := m.db.Sessions()
	if err != nil {
		return err
	}
	orphans, err := m.launcher.Orphans()
	if err = errors.Join(err, os.MkdirAll(m.pausedDir, 0o700)); err != nil {
		return err
	}
	for _, record := range records {
		if record.Settings.Ephemeral {
			err = errors.Join(err, m.db.EndSession(record.ID, store.Deleted, time.Now()))
			continue
		}
		s := m.newSession(record)
		// A sandbox beside a checkpoint has served no call since that was taken.
		if i := slices.Index(orphans, record.Sandbox); i >= 0 && !s.isPaused() {
			s.orphan, orphans = record.Sandbox, slices.Delete(orphans, i, i+1)
		}
		m.register(s)
	}
	for _, id := range orphans {
		if err := m.launcher.Sweep(id); err != nil {
			m.log.Warn("cannot remove a sandbox that an earlier server left", "sandbox", id, "error", err)
		}
	}
	checkpoints, readErr := os.ReadDir(m.pausedDir)
	for _, entry := range checkpoints {
		if m.sessions[entry.Name()] == nil {
			err = errors.Join(err, os.RemoveAll(filepath.Join(m.pausedDir, entry.Name())))
		}
	}
	return errors.Join(err, readErr, m.expire(time.Now()))
}

// reclaimOrphans saves the sandboxes that a killed server left running.
func (m *Manager) reclaimOrphans() {
	for _, s := range m.all() {
		s.life.Lock()
		err := ignoreLoss(s.reclaim(m.ctx))
		s.life.Unlock()
		if err != nil {
			m.log.Warn("cannot take back a session's sandbox; its next call tries again", "session", s.id, "error", err)
		}
	}
}

func (m *Manager) tidyUp() {
	ticker := time.NewTicker(tidyInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			if err := m.expire(now); err != nil {
				m.log.Warn("cannot remove an expired session", "error", err)
			}
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Manager) expire(now time.Time) (err error) {
	for _, s := range m.all() {
		s.mu.Lock()
		expired := now.After(s.record.ExpiresAt) || s.ephemeral && s.users == 0 && now.Sub(s.lastUsed) > ephemeralIdle
		s.mu.Unlock()
		if expired {
			err = errors.Join(err, m.end(s, store.Expired))
		}
	}
	return errors.Join(err,
		m.db.ForgetSessions(store.Deleted, now.Add(-deletedMemory)),
		m.db.ForgetSessions(store.Expired, now.Add(-expiredMemory)))
}
