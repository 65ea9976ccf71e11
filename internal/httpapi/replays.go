package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/store"
)

const (
	maxKeyBytes    = 255
	replayLifetime = 24 * time.Hour
	maxReplayBytes = 512 << 20
	trimInterval   = time.Minute
)

// replays makes a request with an Idempotency-Key happen at most once.
type replays struct {
	db *store.Store

	mu       sync.Mutex
	inFlight map[string]chan struct{}
	trimmed  time.Time
}

func newReplays(db *store.Store) *replays {
	return &replays{db: db, inFlight: map[string]chan struct{}{}}
}

// once returns what act returns, or what it returned the first time. A failure is not kept, so it can be retried.
func (p *replays) once(r *http.Request, body []byte, status int, act func(context.Context) ([]byte, error)) ([]byte, error) {
	key := r.Header.Get("Idempotency-Key")
	if key == "" {
		return act(r.Context())
	}
	if len(key) > maxKeyBytes {
		return nil, invalid("Idempotency-Key: it is over the limit of %d bytes; use a UUID", maxKeyBytes)
	}
	release, err := p.claim(r.Context(), key)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := p.trim(); err != nil {
		return nil, err
	}

	hash := sha256.New()
	hash.Write([]byte(r.URL.Path + "\x00"))
	hash.Write(body)
	replay := store.Replay{Fingerprint: hex.EncodeToString(hash.Sum(nil))}
	switch earlier, err := p.db.Replay(key); {
	case err != nil:
		return nil, err
	case earlier == nil:
	case earlier.Fingerprint != replay.Fingerprint:
		return nil, api.Errorf(api.Conflict, "Idempotency-Key: it was used for a different request; use a new key for each")
	case earlier.Status == 0:
		return nil, api.Errorf(api.Conflict, "Idempotency-Key: the server stopped during the first request with this key, so its outcome is unknown; check, then use a new key")
	case len(earlier.Body) == 0:
		return nil, api.Errorf(api.Conflict, "Idempotency-Key: this request was carried out, but its answer is no longer kept; use a new key to do it again")
	default:
		return earlier.Body, nil
	}

	if err := p.db.SaveReplay(key, replay, time.Now()); err != nil {
		return nil, err
	}
	// A client with a key will be back for the answer, so losing it stops nothing.
	if replay.Body, err = act(context.WithoutCancel(r.Context())); err != nil {
		return nil, errors.Join(err, p.db.DeleteReplay(key))
	}
	replay.Status = status
	_ = p.db.SaveReplay(key, replay, time.Now()) // the work is done, so this caller gets its answer; a retry gets a conflict
	return replay.Body, nil
}

// claim waits until no other request is using the key.
func (p *replays) claim(ctx context.Context, key string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		p.mu.Lock()
		other, busy := p.inFlight[key]
		if !busy {
			p.inFlight[key] = mine
		}
		p.mu.Unlock()
		if !busy {
			return func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.inFlight, key)
				close(mine)
			}, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *replays) trim() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.trimmed) < trimInterval {
		return nil
	}
	p.trimmed = time.Now()
	return p.db.TrimReplays(p.trimmed.Add(-replayLifetime), maxReplayBytes)
}
