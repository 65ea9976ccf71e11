package session

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/tools"
	"github.com/cubby/cubby/internal/wire"
)

// What one execution lists of its tool calls.
const (
	maxCalls         = 10_000
	maxArgumentBytes = 1 << 20
	maxCallNameBytes = 512
)

// callLog keeps a sandbox's tool calls until an execution reports them. So those
// that threads and background processes make between cells come with the next.
type callLog struct {
	mu            sync.Mutex
	current       *execution // nil between cells
	calls         []*call
	dropped       int
	argumentBytes int
}

type call struct {
	api.Call
	started  time.Time
	reported bool
}

// toolHandler relays a sandbox's calls, and records them.
func (m *Manager) toolHandler(log *callLog) sandbox.ToolHandler {
	return func(ctx context.Context, request wire.ToolRequest) (json.RawMessage, *wire.ToolFailure) {
		record := log.begin(request)
		result, err := m.setup.Load().gateway.Call(ctx, request.Name, request.Arguments)
		if failure, failed := errors.AsType[*tools.Error](err); failed {
			log.end(record, failure.Kind)
			return nil, &wire.ToolFailure{Kind: failure.Kind, Message: failure.Message}
		}
		log.end(record, api.CallOK)
		return result, nil
	}
}

func (l *callLog) follow(e *execution) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = e
}

// begin returns nil for a call that is only counted.
func (l *callLog) begin(request wire.ToolRequest) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.calls) == maxCalls {
		l.dropped++
		return nil
	}
	record := &call{started: time.Now(), Call: api.Call{
		ID: newID("call_"), Name: shorten(request.Name, maxCallNameBytes), Status: api.CallRunning, Kind: "mcp",
	}}
	if size := len(request.Arguments); size > 0 && l.argumentBytes+size <= maxArgumentBytes {
		l.argumentBytes += size
		record.Arguments = json.RawMessage(validUTF8(request.Arguments))
	}
	l.calls = append(l.calls, record)
	return record
}

func (l *callLog) end(record *call, status string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record != nil && !record.reported {
		l.settle(record, status)
	}
}

// Callers hold mu.
func (l *callLog) settle(record *call, status string) {
	record.Status, record.DurationMS = status, time.Since(record.started).Milliseconds()
	if e := l.current; e != nil {
		record.Session, record.Execution = e.session, e.id
		e.output.emitCall(record.Call)
	}
}

// take ends the current execution's list. If its cell failed, the calls still under way are being cancelled.
func (l *callLog) take(failed bool) (calls []api.Call, dropped int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls, dropped = make([]api.Call, len(l.calls)), l.dropped
	for i, record := range l.calls {
		if record.Status == api.CallRunning && failed {
			l.settle(record, api.CallUnknown)
		}
		record.Session, record.Execution, record.reported = l.current.session, l.current.id, true
		calls[i] = record.Call
	}
	l.current, l.calls, l.dropped, l.argumentBytes = nil, nil, 0, 0
	return calls, dropped
}
