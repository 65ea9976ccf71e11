package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	// refillDelay keeps a restore from competing with the new session's first cell.
	refillDelay = 25 * time.Millisecond
	retryDelay  = 5 * time.Second
)

// errNotBuilt keeps a pool from starting minutes of set-up that nobody has asked for.
var errNotBuilt = errors.New("set-up has not been done")

// Pool keeps sandboxes of one shape restored and warm. None is ever put back.
type Pool struct {
	launcher *Launcher
	shape    Shape
	ready    chan *Sandbox
	vacant   chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}
}

// NewPool starts to fill a pool. prepare is done to each sandbox ahead of time.
func NewPool(l *Launcher, shape Shape, size int, prepare func(context.Context, *Sandbox) error, log *slog.Logger) *Pool {
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool{
		launcher: l, shape: shape, stop: stop, stopped: make(chan struct{}),
		ready: make(chan *Sandbox, size), vacant: make(chan struct{}, size),
	}
	for range size {
		p.vacant <- struct{}{}
	}
	go func() {
		defer close(p.stopped)
		for p.awaitVacancy(ctx) {
			err := p.add(ctx, prepare)
			if err == nil || ctx.Err() != nil {
				continue
			}
			if !errors.Is(err, errNotBuilt) {
				log.Warn("cannot refill the pool", "error", err)
			}
			p.vacant <- struct{}{}
			sleep(ctx, retryDelay)
		}
	}()
	return p
}

func (p *Pool) awaitVacancy(ctx context.Context) bool {
	select {
	case <-p.vacant:
		sleep(ctx, refillDelay)
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (p *Pool) add(ctx context.Context, prepare func(context.Context, *Sandbox) error) error {
	if !IsBuilt(p.launcher.store, p.shape.Image) {
		return errNotBuilt
	}
	s, err := p.launcher.Start(ctx, p.shape)
	if err != nil {
		return err
	}
	if err = prepare(ctx, s); err == nil {
		err = s.rehearse(ctx)
	}
	if err != nil {
		return errors.Join(err, s.Destroy())
	}
	p.ready <- s
	return nil
}

// Take returns a warm sandbox if there is one of that shape, and otherwise starts one.
func (p *Pool) Take(ctx context.Context, shape Shape) (*Sandbox, error) {
	for shape == p.shape {
		select {
		case s := <-p.ready:
			p.vacant <- struct{}{}
			if s.Alive() {
				return s, nil
			}
			s.Discard()
		default:
			return p.launcher.Start(ctx, shape)
		}
	}
	return p.launcher.Start(ctx, shape)
}

// Ready counts the sandboxes that are waiting.
func (p *Pool) Ready() int { return len(p.ready) }

// Close discards the waiting sandboxes. Take still works, by starting each.
func (p *Pool) Close() {
	p.stop()
	<-p.stopped
	for {
		select {
		case s := <-p.ready:
			s.Discard()
		default:
			return
		}
	}
}
