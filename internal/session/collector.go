package session

import (
	"encoding/json"
	"sync"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/wire"
)

// What one execution keeps. The rest is counted in its truncated.
const (
	maxDisplays     = 100
	maxDisplayBytes = 32 << 20
	maxLogs         = 1000
	maxLogBytes     = 1 << 20
	// maxStreamedBytes is how much of stdout, and of stderr, is sent as it comes. The tail follows at the end.
	maxStreamedBytes = 1 << 20
)

// Started is the event, with no data, that a Listener hears when the cell has left the queue.
const Started = "started"

// Listener hears an execution's events as they happen. It must not block.
type Listener func(event string, data any)

// collector gathers what a cell produces, within bounds, whatever the guest sends.
type collector struct {
	listen Listener // may be nil

	mu             sync.Mutex
	stdout, stderr outputStream
	displays       []api.Display
	logs           []api.LogRecord
	dropped        api.Truncation

	displayBytes, logBytes int
}

type outputStream struct {
	event   string
	kept    boundedText
	decoder textDecoder
}

func newCollector(outputBytes int64, listen Listener) *collector {
	kept := boundedText{limit: int(outputBytes)}
	return &collector{
		listen: listen, displays: []api.Display{}, logs: []api.LogRecord{},
		stdout: outputStream{event: api.EventStdout, kept: kept}, stderr: outputStream{event: api.EventStderr, kept: kept},
	}
}

// Callers hold mu.
func (c *collector) emit(event string, data any) {
	if c.listen != nil {
		c.listen(event, data)
	}
}

func (c *collector) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emit(Started, nil)
}

func (c *collector) add(kind wire.Kind, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch kind {
	case wire.KindStdout:
		c.addOutput(&c.stdout, payload)
	case wire.KindStderr:
		c.addOutput(&c.stderr, payload)
	case wire.KindDisplay:
		var display api.Display
		if len(c.displays) == maxDisplays || c.displayBytes+len(payload) > maxDisplayBytes || !decodeText(payload, &display) || len(display) == 0 {
			c.dropped.Displays++
			return
		}
		c.displays, c.displayBytes = append(c.displays, display), c.displayBytes+len(payload)
		c.emit(api.EventDisplay, display)
	case wire.KindLog:
		var record api.LogRecord
		if len(c.logs) == maxLogs || c.logBytes+len(payload) > maxLogBytes || !decodeText(payload, &record) {
			c.dropped.Logs++
			return
		}
		c.logs, c.logBytes = append(c.logs, record), c.logBytes+len(payload)
	}
}

// decodeText parses JSON of which parts are passed on raw, and so must be valid UTF-8.
func decodeText(payload []byte, v any) bool {
	return json.Unmarshal([]byte(validUTF8(payload)), v) == nil
}

func (c *collector) addOutput(stream *outputStream, chunk []byte) {
	room := stream.room()
	stream.kept.write(chunk)
	if c.listen != nil && room > 0 {
		c.emitText(stream, stream.decoder.decode(chunk[:min(room, int64(len(chunk)))]))
	}
}

// room is how much more is sent as it comes; below zero, how much has not been sent.
func (s *outputStream) room() int64 {
	return max(maxStreamedBytes, int64(s.kept.limit)) - s.kept.total
}

// rest returns the last event's text: the tail, if the stream outgrew its room.
func (s *outputStream) rest() string {
	unsent, tail := max(0, -s.room()), s.kept.tail
	if unsent <= int64(len(tail)) {
		return s.decoder.decode(tail[int64(len(tail))-unsent:]) + s.decoder.flush()
	}
	tail = fromCharacterStart(tail)
	return droppedNote(unsent-int64(len(tail)-len(s.decoder.held)), "") + validUTF8(tail)
}

func (c *collector) emitText(stream *outputStream, text string) {
	if text != "" {
		c.emit(stream.event, api.Text{Text: text})
	}
}

// emitCall tells the listener of a call that has ended.
func (c *collector) emitCall(call api.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emit(api.EventToolCall, call)
}

// finish moves what was gathered into an execution.
func (c *collector) finish(into *api.Execution, hasSpill bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	into.Displays, into.Logs = c.displays, c.logs
	text := func(stream *outputStream, kind wire.Kind) (string, int64) {
		c.emitText(stream, stream.rest())
		if hasSpill {
			return stream.kept.text(wire.SpillPath(kind))
		}
		return stream.kept.text("")
	}
	dropped := c.dropped
	into.Stdout, dropped.StdoutBytes = text(&c.stdout, wire.KindStdout)
	into.Stderr, dropped.StderrBytes = text(&c.stderr, wire.KindStderr)
	into.Truncated = &dropped
}
