package httpapi

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/session"
)

// keepAliveInterval keeps proxies from closing the stream of a quiet cell.
const keepAliveInterval = 15 * time.Second

func wantsEvents(r *http.Request) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), "text/event-stream")
}

// eventBuffer stands between a cell and a client, so that a slow client cannot
// hold the cell up. The execution's own limits bound it.
type eventBuffer struct {
	filled chan struct{}
	mu     sync.Mutex
	text   bytes.Buffer
}

func (b *eventBuffer) add(event string, data any) {
	if event == session.Started {
		b.comment(event)
	} else if text, err := encode(data); err == nil {
		b.addEncoded(event, text)
	}
}

// addEncoded takes one line of JSON, with its line end.
func (b *eventBuffer) addEncoded(event string, data []byte) {
	b.printf("event: %s\ndata: %s\n", event, data)
}

func (b *eventBuffer) comment(text string) { b.printf(": %s\n\n", text) }

func (b *eventBuffer) printf(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fmt.Fprintf(&b.text, format, args...)
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

func (b *eventBuffer) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := b.text.Bytes()
	b.text = bytes.Buffer{}
	return text
}

// stream answers in server-sent events. A failure before the first is an ordinary error.
func (h *Handler) stream(w http.ResponseWriter, answer func(session.Listener) ([]byte, error)) error {
	events := &eventBuffer{filled: make(chan struct{}, 1)}
	begun := false
	flush := func() {
		text := events.take()
		if len(text) == 0 {
			return
		}
		if !begun {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Cache-Control", "no-cache")
			w.Header().Set("X-Accel-Buffering", "no")
			begun = true
		}
		// A client that has gone shows in the request's context.
		_, _ = patientWriter{w}.Write(text)
		_ = http.NewResponseController(w).Flush()
	}

	answered := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		keepAlive := time.NewTicker(keepAliveInterval)
		defer keepAlive.Stop()
		for {
			select {
			case <-events.filled:
				flush()
			case <-keepAlive.C:
				events.comment("waiting")
			case <-answered:
				return
			}
		}
	})
	stopWriter := sync.OnceFunc(func() { close(answered); writer.Wait() })
	defer stopWriter()
	execution, err := answer(events.add)
	stopWriter()

	switch {
	case err == nil:
		events.addEncoded(api.EventExecution, execution)
	case begun:
		events.add(api.EventError, api.ErrorResponse{Error: *h.publicError(err)})
	default:
		return err
	}
	flush()
	return nil
}
