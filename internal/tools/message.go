package tools

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A message gathers one JSON-RPC message from a server. Past the size limit it
// keeps only an outline, which is enough to fail the one call concerned.
type message struct {
	data    []byte
	outline *outline // set once data has been given up
}

func (m *message) Write(p []byte) (int, error) {
	if m.outline == nil && len(m.data)+len(p) > MaxResultBytes {
		m.outline = &outline{}
		m.outline.add(m.data)
		m.data = nil
	}
	if m.outline != nil {
		m.outline.add(p)
	} else {
		m.data = append(m.data, p...)
	}
	return len(p), nil
}

// readLine passes a line of any length to consume, in pieces.
func readLine(r *bufio.Reader, consume func(piece []byte)) error {
	for {
		piece, err := r.ReadSlice('\n')
		consume(piece)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// A reply is a server's answer to a request.
type reply struct {
	id         jsonrpc.ID
	result     json.RawMessage
	rpcError   *jsonrpc.Error
	unreadable error
}

func (r *reply) response() *jsonrpc.Response {
	switch {
	case r.unreadable != nil:
		return &jsonrpc.Response{ID: r.id, Error: r.unreadable}
	case r.rpcError != nil:
		return &jsonrpc.Response{ID: r.id, Error: r.rpcError}
	}
	return &jsonrpc.Response{ID: r.id, Result: r.result}
}

// maxReplyStarts bounds the places in a line at which a reply is looked for.
const maxReplyStarts = 8

// asReply returns nil if the message is a request, a notification or noise.
func (m *message) asReply() *reply {
	if m.outline != nil {
		return m.outline.asReply(errTooLarge)
	}
	r, err := decodeReply(m.data)
	// Text that a server printed without a newline ends up in front of its message.
	for data, tries := m.data, 0; err != nil && tries < maxReplyStarts; tries++ {
		start := bytes.Index(data, []byte(`{"`))
		if start < 0 {
			break
		}
		if r, _ := decodeReply(data[start:]); r != nil {
			return r
		}
		data = data[start+1:]
	}
	if err != nil {
		var o outline
		o.add(m.data[max(0, bytes.IndexByte(m.data, '{')):])
		return o.asReply(errMalformed)
	}
	return r
}

func decodeReply(data []byte) (*reply, error) {
	var wire struct {
		JSONRPC string
		ID      any
		Result  json.RawMessage
		Error   *jsonrpc.Error
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return nil, err
	}
	id, err := jsonrpc.MakeID(wire.ID)
	if err != nil || !id.IsValid() || wire.JSONRPC != "2.0" || wire.Result == nil && wire.Error == nil {
		return nil, err
	}
	return &reply{id: id, result: wire.Result, rpcError: wire.Error}, nil
}

const (
	maxOutlineBytes       = 4 << 10
	maxOutlineStringBytes = 64
)

// An outline is the top level of a JSON object, with "{}" for each value nested
// in it. The id of a reply may come after the result, so all of it is scanned.
type outline struct {
	text              []byte
	depth             int
	inString, escaped bool
	stringBytes       int
}

func (o *outline) add(p []byte) {
	for _, c := range p {
		switch {
		case o.escaped:
			o.escaped = false
		case o.inString && c == '\\':
			o.escaped = true
		case c == '"':
			o.inString, o.stringBytes = !o.inString, 0
			o.keep(c)
		case o.inString:
			if o.stringBytes++; o.stringBytes <= maxOutlineStringBytes {
				o.keep(c)
			}
		case c == '{' || c == '[':
			o.keep('{')
			o.depth++
		case c == '}' || c == ']':
			o.depth--
			o.keep('}')
		default:
			o.keep(c)
		}
	}
}

func (o *outline) keep(c byte) {
	if o.depth <= 1 && len(o.text) < maxOutlineBytes {
		o.text = append(o.text, c)
	}
}

func (o *outline) asReply(unreadable error) *reply {
	r, _ := decodeReply(o.text) // what has no readable outline is no reply
	if r == nil {
		return nil
	}
	return &reply{id: r.id, unreadable: unreadable}
}
