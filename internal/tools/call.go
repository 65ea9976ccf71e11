package tools

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/suggest"
)

// maxMessageBytes bounds the text of a server's that goes into an error.
const maxMessageBytes = 8 << 10

// call delivers a call at most once. It turns to a new link only when the old
// one certainly did not deliver it.
func (s *server) call(ctx context.Context, tool string, arguments json.RawMessage) (json.RawMessage, *Error) {
	name := s.name + "." + tool
	for fresh := false; ; fresh = true {
		l, err := s.acquire(ctx)
		if err != nil {
			return nil, failure("%s was not called: %s", name, s.unavailable(err))
		}
		if !l.hasTool[tool] {
			return nil, s.unknownTool(l, tool)
		}
		callCtx, ex := withExchange(ctx)
		_, err = l.session.CallTool(callCtx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
		got := ex.outcome()
		if stale := got.sessionExpired || !got.sent && ctx.Err() == nil; stale {
			l.retire()
			if !fresh {
				continue
			}
		}
		if got.result != nil {
			return s.checkResult(name, got.result)
		}
		if got.sent && s.gateway.ctx.Err() != nil {
			// The SDK sends its notice in the background, and Close would cut it off.
			select {
			case <-ex.cancelSent:
			case <-time.After(stopGrace):
			}
		}
		return nil, s.explainFailure(ctx, name, got, l.transport.explain(err))
	}
}

func (s *server) unknownTool(l *link, tool string) *Error {
	if nearest := suggest.Nearest(tool, slices.Collect(maps.Keys(l.hasTool))); nearest != "" {
		return failure("unknown tool %q; did you mean %q?", s.name+"."+tool, s.name+"."+nearest)
	}
	return failure("unknown tool %q; find the right one with sandbox.search_tools, or look in /mnt/servers", s.name+"."+tool)
}

func (s *server) explainFailure(ctx context.Context, name string, got outcome, err error) *Error {
	switch {
	case got.rpcError != nil:
		return failure("%s failed: %s (MCP error %d)", name, s.secrets.clean(got.rpcError.Message, maxMessageBytes), got.rpcError.Code)
	case errors.Is(got.unreadable, errTooLarge):
		return failure("%s ran, but %v; ask it for less at a time", name, got.unreadable)
	case got.unreadable != nil:
		return unknownOutcome(name, got.unreadable.Error())
	case got.status >= http.StatusInternalServerError:
		return unknownOutcome(name, statusError(got.status).Error())
	case got.status != 0:
		return failure("%s was refused: %v", name, statusError(got.status))
	}
	cause := "the call was cancelled"
	switch {
	case s.gateway.ctx.Err() != nil:
		cause = errClosed.Error()
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		cause = "time ran out"
	case ctx.Err() == nil:
		cause = "the connection to the server was lost: " + s.secrets.clean(err.Error(), maxMessageBytes)
	}
	if !got.sent {
		return failure("%s was not called: %s", name, cause)
	}
	return unknownOutcome(name, cause)
}

// checkResult turns a result that reports a failure into an error.
func (s *server) checkResult(name string, result json.RawMessage) (json.RawMessage, *Error) {
	var head struct {
		IsError    bool
		ResultType string
	}
	switch err := json.Unmarshal(result, &head); {
	case err != nil || result[0] != '{':
		return nil, unknownOutcome(name, "the server's reply is not a tool result")
	case head.ResultType == "input_required":
		return nil, failure("%s asked for input from a person, which is not available in this release", name)
	case head.IsError:
		return nil, failure("%s failed: %s", name, s.secrets.clean(errorText(result), maxMessageBytes))
	}
	return result, nil
}

func errorText(result json.RawMessage) string {
	var body struct {
		Content           []struct{ Text string }
		StructuredContent json.RawMessage
	}
	_ = json.Unmarshal(result, &body) // whatever is readable is worth showing
	var texts []string
	for _, block := range body.Content {
		if block.Text != "" {
			texts = append(texts, block.Text)
		}
	}
	switch {
	case len(texts) > 0:
		return strings.Join(texts, "\n")
	case len(body.StructuredContent) > 0:
		return string(body.StructuredContent)
	}
	return "the tool gave no reason"
}
