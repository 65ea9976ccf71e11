package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/cubby/cubby/api"
)

// Session is a session that has not ended.
type Session struct {
	ID        string
	Name      string
	Settings  Settings
	Sandbox   string
	StateLost bool
	CreatedAt time.Time
	ExpiresAt time.Time
}

// Settings are what a session was created with.
type Settings struct {
	Image     api.Image         `json:"image"`
	Limits    api.Limits        `json:"limits"`
	Env       map[string]string `json:"env,omitempty"`
	Metadata  json.RawMessage   `json:"metadata,omitempty"`
	Ephemeral bool              `json:"ephemeral,omitempty"`
}

// Ending says why a session is no more.
type Ending string

// The endings.
const (
	Deleted Ending = "deleted"
	Expired Ending = "expired"
)

// SaveSession adds a session or updates it. One that has ended stays so.
func (s *Store) SaveSession(session Session) error {
	settings, err := json.Marshal(session.Settings)
	if err != nil {
		return err
	}
	return s.exec(`
		INSERT INTO sessions (id, name, settings, sandbox, state_lost, created_at, expires_at)
		VALUES (?, nullif(?, ''), ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE
		SET settings = excluded.settings, sandbox = excluded.sandbox, state_lost = excluded.state_lost
		WHERE ending IS NULL`,
		session.ID, session.Name, string(settings), session.Sandbox, session.StateLost,
		session.CreatedAt.UnixMilli(), session.ExpiresAt.UnixMilli())
}

// Sessions returns those that have not ended.
func (s *Store) Sessions() (sessions []Session, err error) {
	rows, err := s.db.Query(`
		SELECT id, coalesce(name, ''), settings, sandbox, state_lost, created_at, expires_at
		FROM sessions WHERE ending IS NULL`)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		var session Session
		var settings []byte
		var created, expires int64
		if err := rows.Scan(&session.ID, &session.Name, &settings, &session.Sandbox, &session.StateLost, &created, &expires); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(settings, &session.Settings); err != nil {
			return nil, err
		}
		session.CreatedAt, session.ExpiresAt = time.UnixMilli(created).UTC(), time.UnixMilli(expires).UTC()
		sessions = append(sessions, session)
	}
	return sessions, rows.Err()
}

// EndSession frees a session's name, and keeps only its id and how it ended.
func (s *Store) EndSession(id string, ending Ending, now time.Time) error {
	return s.exec(`UPDATE sessions SET name = NULL, settings = '{}', ending = ?, ended_at = ? WHERE id = ?`, ending, now.UnixMilli(), id)
}

// EndingOf returns how a session ended, or "" if none by that id has.
func (s *Store) EndingOf(id string) (ending Ending, err error) {
	err = s.db.QueryRow(`SELECT ending FROM sessions WHERE id = ? AND ending IS NOT NULL`, id).Scan(&ending)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return ending, err
}

// ForgetSessions drops the sessions that ended in a given way before a given time.
func (s *Store) ForgetSessions(ending Ending, before time.Time) error {
	return s.exec(`DELETE FROM sessions WHERE ending = ? AND ended_at < ?`, ending, before.UnixMilli())
}
