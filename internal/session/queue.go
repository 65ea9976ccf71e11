package session

import (
	"context"
	"slices"
	"sync"

	"github.com/cubby/cubby/api"
)

// maxQueued is how many cells may wait behind the one that runs.
const maxQueued = 64

// queue gives turns in the order in which they were asked for.
type queue struct {
	mu   sync.Mutex
	line []chan struct{} // the first has the turn, and its channel is closed
}

func (q *queue) await(ctx context.Context) (done func(), err error) {
	turn := make(chan struct{})
	q.mu.Lock()
	if len(q.line) > maxQueued {
		q.mu.Unlock()
		return nil, api.Errorf(api.Overloaded, "%d cells are already waiting in this session; wait for them, or use another session", maxQueued)
	}
	if q.line = append(q.line, turn); len(q.line) == 1 {
		close(turn)
	}
	q.mu.Unlock()

	done = func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		i := slices.Index(q.line, turn)
		if q.line = slices.Delete(q.line, i, i+1); i == 0 && len(q.line) > 0 {
			close(q.line[0])
		}
	}
	select {
	case <-turn:
		return done, nil
	case <-ctx.Done():
		done()
		return nil, context.Cause(ctx)
	}
}
