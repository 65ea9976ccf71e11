package assets

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// progress prints whole lines, so that it reads the same in a terminal and in
// a log.
type progress struct {
	tickInterval time.Duration

	mu  sync.Mutex
	out io.Writer
}

func newProgress(out io.Writer) *progress {
	if out == nil {
		out = io.Discard
	}
	return &progress{tickInterval: 20 * time.Second, out: out}
}

func (p *progress) printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A closed pipe is no reason to abandon a build.
	_, _ = fmt.Fprintf(p.out, format+"\n", args...)
}

// ticker repeats a line with the time spent on it, as a sign of life.
type ticker struct {
	quit, done chan struct{}
}

func (p *progress) startTicker(line string) *ticker {
	t := &ticker{quit: make(chan struct{}), done: make(chan struct{})}
	start := time.Now()
	go func() {
		defer close(t.done)
		for {
			select {
			case <-time.After(p.tickInterval):
				p.printf("%s (%s)", line, time.Since(start).Round(time.Second))
			case <-t.quit:
				return
			}
		}
	}()
	return t
}

func (t *ticker) stop() {
	close(t.quit)
	<-t.done
}
