package session

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/cubby/cubby/api"
)

// Execute runs a cell in a session, after those that came before it. The end
// of ctx takes it out of the queue, or interrupts it. listen may be nil.
func (m *Manager) Execute(ctx context.Context, ref string, request api.Request, listen Listener) (api.Execution, error) {
	ctx, s, leave, err := m.enter(ctx, ref)
	if err != nil {
		return api.Execution{}, err
	}
	defer leave()
	p, err := m.plan(request, m.Config().Limits.Timeout)
	if err != nil {
		return api.Execution{}, err
	}
	if p.Final && !s.ephemeral {
		return api.Execution{}, invalid("final: it is only for a session created with ephemeral; leave it out")
	}
	done, err := s.queue.await(ctx)
	if err != nil {
		return api.Execution{}, err
	}
	defer done()
	if s.finished {
		return api.Execution{}, api.Errorf(api.Conflict, "session %s has run its final cell; create a new one", s.id)
	}

	record, _ := s.snapshot()
	e := newExecution(p, &s.id, record.Settings.Limits, &s.calls, listen)
	s.setCurrent(e)
	defer s.setCurrent(nil)
	box, err := s.live(ctx)
	if err == nil {
		err = m.setup.Load().mount(ctx, box)
	}
	if err != nil || ctx.Err() != nil {
		return api.Execution{}, explain(ctx, err)
	}
	lostBefore := s.setStateLost(false)
	s.finished = p.Final
	result := e.run(ctx, box)
	if s.ctx.Err() != nil {
		return api.Execution{}, context.Cause(s.ctx)
	}
	if !box.Alive() && result.StateLost {
		// This result reports the loss, so the next one must not.
		if _, err := s.live(context.WithoutCancel(ctx)); err == nil {
			s.setStateLost(false)
		}
	}
	result.StateLost = result.StateLost || lostBefore
	return result, nil
}

func (s *session) current() *execution {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running
}

func (s *session) setCurrent(e *execution) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = e
}

// Interrupt stops the cell that is running, and reports whether there was one. Those queued behind it still run.
func (m *Manager) Interrupt(ref string) (bool, error) {
	s, err := m.find(ref)
	if err != nil {
		return false, err
	}
	e := s.current()
	if e != nil {
		e.stop(api.StatusInterrupted)
	}
	return e != nil, nil
}

// explain turns a failure of the machinery into one of the API's errors.
func explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case api.CodeOf(err) != "":
		return err
	case errors.Is(err, syscall.ENOSPC):
		return api.Errorf(api.DiskFull, "the server's disk is full; free some space under CUBBY_HOME")
	case errors.Is(err, fs.ErrPermission):
		return api.Errorf(api.Unavailable, "the server was refused something that it needs; `cubby doctor` on its machine says more: %v", err)
	}
	return api.Errorf(api.Unavailable, "the sandbox is not available: %v", err)
}
