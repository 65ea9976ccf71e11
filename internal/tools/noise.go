package tools

import (
	"bytes"
	"log/slog"
	"sync"
	"time"
)

const (
	maxNoiseLineBytes      = 1 << 10
	maxNoiseLinesPerMinute = 100
)

// A noiseLog puts what a local server prints into the log, bounded and
// without its credentials.
type noiseLog struct {
	log     *slog.Logger
	secrets *redactor

	mu          sync.Mutex
	minuteStart time.Time
	lines       int
}

func (n *noiseLog) record(stream string, line []byte) {
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.minuteStart) >= time.Minute {
		n.minuteStart, n.lines = time.Now(), 0
	}
	switch n.lines++; {
	case n.lines <= maxNoiseLinesPerMinute:
		n.log.Info("MCP server printed", "stream", stream, "line", n.secrets.clean(string(line), maxNoiseLineBytes))
	case n.lines == maxNoiseLinesPerMinute+1:
		n.log.Warn("MCP server prints too much; the rest of this minute is not logged")
	}
}
