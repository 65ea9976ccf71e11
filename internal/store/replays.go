package store

import (
	"database/sql"
	"errors"
	"time"
)

// Replay is the answer to a request that had an Idempotency-Key.
type Replay struct {
	Fingerprint string
	Status      int // 0 if the request began and was never answered
	Body        []byte
}

// Replay returns what is known of a key, or nil.
func (s *Store) Replay(key string) (*Replay, error) {
	var r Replay
	err := s.db.QueryRow(`SELECT fingerprint, status, body FROM replays WHERE key = ?`, key).Scan(&r.Fingerprint, &r.Status, &r.Body)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return &r, err
}

// SaveReplay sets what is known of a key.
func (s *Store) SaveReplay(key string, r Replay, now time.Time) error {
	return s.exec(`REPLACE INTO replays VALUES (?, ?, ?, coalesce(?, x''), ?)`, key, r.Fingerprint, r.Status, r.Body, now.UnixMilli())
}

// DeleteReplay frees a key.
func (s *Store) DeleteReplay(key string) error {
	return s.exec(`DELETE FROM replays WHERE key = ?`, key)
}

// TrimReplays forgets the keys from before a time. Of the rest, it drops the
// oldest answers that do not fit in maxBytes, and remembers that they were given.
func (s *Store) TrimReplays(before time.Time, maxBytes int64) error {
	return errors.Join(
		s.exec(`DELETE FROM replays WHERE created_at < ?`, before.UnixMilli()),
		s.exec(`
			UPDATE replays SET body = x'' WHERE length(body) > 0 AND key IN (
				SELECT key FROM (
					SELECT key, sum(length(body)) OVER (ORDER BY created_at DESC, key) AS total FROM replays
				) WHERE total > ?)`, maxBytes))
}
