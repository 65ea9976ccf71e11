package tools

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

var (
	errTooLarge  = errors.New("its reply is larger than the limit of 64 MiB")
	errMalformed = errors.New("its reply is not valid JSON")
)

// An exchange records, below the SDK, what became of one request. The SDK
// rounds a result's numbers to float64 and does not say whether a failed
// request was sent, so the transports note both here.
type exchange struct {
	// shareResult lets the SDK see the result too. Over HTTP it needs tool
	// lists, to copy the arguments that they mark into headers.
	shareResult bool
	caller      <-chan struct{}
	// cancelSent gets a token when the server has been told that the caller left.
	cancelSent chan struct{}

	mu  sync.Mutex
	got outcome
}

type outcome struct {
	// sent is whether the server may have received the request.
	sent bool
	// sessionExpired is whether the server turned it away for want of a session.
	sessionExpired bool
	// status is the HTTP status, if that was not a success.
	status int

	result     json.RawMessage
	rpcError   *jsonrpc.Error
	unreadable error // errTooLarge or errMalformed
}

type exchangeKey struct{}

func withExchange(ctx context.Context) (context.Context, *exchange) {
	ex := &exchange{caller: ctx.Done(), cancelSent: make(chan struct{}, 1)}
	return context.WithValue(ctx, exchangeKey{}, ex), ex
}

// exchangeOf returns nil for the requests that the SDK makes by itself. Its
// notice that a call is cancelled inherits the call's values, but not its Done.
func exchangeOf(ctx context.Context) *exchange {
	if ex, ok := ctx.Value(exchangeKey{}).(*exchange); ok && ex.caller == ctx.Done() {
		return ex
	}
	return nil
}

// noteCancelSent is for the end of every write, and acts on those notices alone.
func noteCancelSent(ctx context.Context) {
	if ex, ok := ctx.Value(exchangeKey{}).(*exchange); ok && ex.caller != ctx.Done() {
		select {
		case ex.cancelSent <- struct{}{}:
		default:
		}
	}
}

func (ex *exchange) note(change func(*outcome)) {
	ex.mu.Lock()
	defer ex.mu.Unlock()
	change(&ex.got)
}

func (ex *exchange) outcome() outcome {
	ex.mu.Lock()
	defer ex.mu.Unlock()
	return ex.got
}

// settle keeps a reply and returns the light one that stands in for it.
func (ex *exchange) settle(r *reply) *jsonrpc.Response {
	ex.note(func(o *outcome) {
		o.sent, o.rpcError, o.unreadable = true, r.rpcError, r.unreadable
		if r.rpcError == nil && r.unreadable == nil {
			o.result = r.result
		}
	})
	response := r.response()
	if response.Error == nil {
		response.Result = json.RawMessage("{}")
	}
	return response
}
