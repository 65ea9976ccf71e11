package sandbox

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/cubby/cubby/internal/wire"
)

// ToolHandler makes a call for a sandbox, and returns the MCP result or why there is none.
// Its context ends when the code stops waiting.
type ToolHandler func(ctx context.Context, request wire.ToolRequest) (json.RawMessage, *wire.ToolFailure)

// HandleTools says who answers the sandbox's tool calls. Until then they are dropped.
func (s *Sandbox) HandleTools(handler ToolHandler) { s.onTool.Store(&handler) }

func (s *Sandbox) relayToolCalls() {
	slots := make(chan struct{}, wire.MaxToolCalls)
	for {
		slots <- struct{}{}
		stream, err := s.mux.AcceptStream()
		if err != nil {
			return
		}
		s.relays.Go(func() {
			s.relayToolCall(stream)
			_ = stream.Close() // fails only if the channel has
			<-slots
		})
	}
}

func (s *Sandbox) relayToolCall(stream *yamux.Stream) {
	handler := s.onTool.Load()
	_ = stream.SetReadDeadline(time.Now().Add(answerTimeout)) // yamux's deadlines never fail
	kind, payload, err := wire.ReadFrame(stream, wire.MaxToolRequestBytes)
	if err != nil || kind != wire.KindRequest || handler == nil {
		return
	}
	_ = stream.SetReadDeadline(time.Time{})
	ctx, cancel := context.WithCancel(context.Background())
	s.relays.Go(func() {
		// Nothing follows a request but the end of the stream.
		_, _ = stream.Read(make([]byte, 1))
		cancel()
	})
	defer func() { _ = stream.SetReadDeadline(longAgo) }()

	var request wire.ToolRequest
	var result json.RawMessage
	failure := &wire.ToolFailure{Kind: "error", Message: "a tool call must be a JSON object with a name and arguments"}
	if wire.Decode(payload, &request) == nil {
		result, failure = (*handler)(ctx, request)
	}
	_ = stream.SetWriteDeadline(time.Now().Add(10 * answerTimeout))
	// If a send fails, the code has stopped waiting.
	if failure != nil {
		_ = wire.WriteJSON(stream, wire.KindReply, map[string]any{"error": failure})
	} else {
		_ = wire.WriteFrame(stream, wire.KindReply, slices.Concat([]byte(`{"result":`), result, []byte("}")))
	}
}
