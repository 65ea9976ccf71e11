package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/config"
)

const (
	dialTimeout       = 10 * time.Second
	idleTimeout       = 30 * time.Second
	maxIdleConns      = 16
	maxRedirects      = 3
	maxStreamResumes  = 2
	maxErrorBodyBytes = 64 << 10
)

// An httpTransport is the SDK's streamable HTTP transport, over a round
// tripper that adds the credentials and watches each exchange.
type httpTransport struct {
	*mcp.StreamableClientTransport
	headers map[string]string
	base    *http.Transport
	// lastStatus is that of the latest POST, which the SDK's errors hold only as words.
	lastStatus atomic.Int64
}

func newHTTPTransport(spec config.MCPServer) *httpTransport {
	t := &httpTransport{headers: spec.Headers, base: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: maxIdleConns,
	}}
	t.StreamableClientTransport = &mcp.StreamableClientTransport{
		Endpoint:             spec.URL,
		HTTPClient:           &http.Client{Transport: t, CheckRedirect: checkRedirect},
		MaxRetries:           maxStreamResumes,
		MaxEventSize:         MaxResultBytes + readBufferBytes,
		DisableStandaloneSSE: true,
	}
	return t
}

// checkRedirect keeps the credentials with the origin that they were given for.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > maxRedirects || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		return statusError(next.Response.StatusCode)
	}
	return nil
}

type statusError int

func (code statusError) Error() string {
	advice := ""
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		advice = "; check the credentials in its headers"
	case code == http.StatusNotFound || code == http.StatusMethodNotAllowed:
		advice = "; check that its url is a streamable HTTP endpoint"
	case code < http.StatusBadRequest:
		advice = "; set its url to the address that it redirects to"
	}
	return fmt.Sprintf("the server answered HTTP %d %s%s", int(code), http.StatusText(int(code)), advice)
}

func (t *httpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	defer noteCancelSent(ctx)
	ex := exchangeOf(ctx)
	posted := request.Method == http.MethodPost
	if ex != nil && posted {
		ctx = traceSending(ctx, ex)
	}
	request = request.Clone(ctx)
	for name, value := range t.headers {
		if request.Header.Get(name) == "" { // the protocol's own headers win
			request.Header.Set(name, value)
		}
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if posted {
		t.lastStatus.Store(int64(response.StatusCode))
	}
	switch {
	case ex != nil && response.StatusCode < http.StatusMultipleChoices:
		if err := divertReply(ex, response); err != nil {
			return nil, err
		}
		return response, nil
	case ex != nil && posted:
		return noteRefusal(ex, request, response)
	}
	response.Body = http.MaxBytesReader(nil, response.Body, MaxResultBytes)
	return response, nil
}

// traceSending counts a request as sent once it has a connection. net/http asks
// for a second connection only if it wrote nothing to the first.
func traceSending(ctx context.Context, ex *exchange) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { ex.note(func(o *outcome) { *o = outcome{} }) },
		GotConn: func(httptrace.GotConnInfo) { ex.note(func(o *outcome) { o.sent = true }) },
	})
}

// noteRefusal reports a bad status as an error of this one request. Shown the
// status, the SDK would end the session, and every other call in it.
func noteRefusal(ex *exchange, request *http.Request, response *http.Response) (*http.Response, error) {
	status := response.StatusCode
	ex.note(func(o *outcome) { o.status = status })
	if status < http.StatusBadRequest {
		return response, nil // for checkRedirect
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // the status is enough without it
	_ = response.Body.Close()
	r, _ := decodeReply(body)
	// The protocol says 404 for a forgotten session; many servers say 400.
	forgotten := status == http.StatusNotFound || status == http.StatusBadRequest && r == nil
	ex.note(func(o *outcome) {
		o.sessionExpired = forgotten && request.Header.Get("Mcp-Session-Id") != ""
		if r != nil && status < http.StatusInternalServerError {
			o.rpcError = r.rpcError
		}
	})
	return nil, statusError(status)
}

// divertReply gives the reply in a body to ex, and leaves its stand-in for the SDK.
func divertReply(ex *exchange, response *http.Response) error {
	switch mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); mediaType {
	case "text/event-stream":
		response.Body = newEventFilter(response.Body, ex)
	case "application/json":
		var m message
		_, err := io.Copy(&m, response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		standIn, isReply := divert(ex, &m)
		if !isReply {
			ex.note(func(o *outcome) { o.unreadable = errMalformed })
			return errMalformed
		}
		response.Body = io.NopCloser(bytes.NewReader(standIn))
	}
	return nil
}

// divert returns what the SDK is to read in place of m.
func divert(ex *exchange, m *message) (data []byte, isReply bool) {
	r := m.asReply()
	if r == nil {
		return m.data, false
	}
	standIn := ex.settle(r)
	if ex.shareResult {
		if _, err := jsonrpc.DecodeMessage(m.data); err == nil {
			return m.data, true
		}
	}
	data, err := jsonrpc.EncodeMessage(standIn)
	return data, err == nil
}

// explain leaves out the address, which may hold a credential.
func (t *httpTransport) explain(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	if status := t.lastStatus.Load(); status >= http.StatusMultipleChoices {
		return statusError(status)
	}
	return err
}

func (t *httpTransport) shutDown(session *mcp.ClientSession) {
	if session != nil {
		_ = session.Close() // a server that is gone cannot be told
	}
	t.base.CloseIdleConnections()
}
