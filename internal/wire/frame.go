// Package wire is the protocol on a sandbox's one channel. Both the host and
// the guest's PID 1 are built from it.
//
// The channel carries a yamux session. The host opens a stream per operation
// and sends a Request; the guest opens a stream per tool call. Everything on a
// stream is a frame: a kind byte, a 4-byte big-endian length and a payload.
// PID 1 and the Python kernel talk in the same frames.
package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Kind says what a frame holds. The values never occur in UTF-8 text, so stray
// output is recognised at once. The kernel's channel.py repeats those it uses.
type Kind byte

// The kinds of frame.
const (
	KindRequest Kind = 0xF5 + iota // JSON: a Request, a Cell or a ToolRequest
	KindReply                      // JSON: a Reply, an Outcome or a tool's answer
	KindData                       // file content; an empty frame ends it
	KindStdout
	KindStderr
	KindDisplay  // JSON: api.Display
	KindLog      // JSON: api.LogRecord
	KindStop     // host to guest: stop the running cell
	KindStarting // guest to host: the cell waits for its interpreter to start
	KindStarted  // guest to host: that wait is over
)

const (
	// MaxFrameBytes bounds a frame's payload.
	MaxFrameBytes = 48 << 20
	// MaxToolRequestBytes bounds a tool call's name and arguments.
	MaxToolRequestBytes = 16 << 20
	// MaxToolReplyBytes bounds the answer to a tool call.
	MaxToolReplyBytes = 128 << 20
	// MaxToolCalls is how many tool calls one sandbox has in flight; more wait.
	MaxToolCalls = 64

	headerBytes = 5
	chunkBytes  = 256 << 10
)

// ErrProtocol marks bytes that break the protocol.
var ErrProtocol = errors.New("protocol violation")

// WriteFrame sends one frame in one write.
func WriteFrame(w io.Writer, kind Kind, payload []byte) error {
	frame := make([]byte, headerBytes, headerBytes+len(payload))
	putHeader(frame, kind, len(payload))
	_, err := w.Write(append(frame, payload...))
	return err
}

func putHeader(frame []byte, kind Kind, size int) {
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(size))
}

// WriteJSON sends v as one frame.
func WriteJSON(w io.Writer, kind Kind, v any) error {
	frame := bytes.NewBuffer(make([]byte, headerBytes, 512))
	encoder := json.NewEncoder(frame)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	putHeader(frame.Bytes(), kind, frame.Len()-headerBytes)
	_, err := w.Write(frame.Bytes())
	return err
}

// ReadHeader reads the kind and size of a frame, and leaves its payload in r.
func ReadHeader(r io.Reader, limit int) (Kind, int, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:1]); err != nil {
		return 0, 0, err
	}
	kind := Kind(header[0])
	if kind < KindRequest || kind > KindStarted {
		return 0, 0, fmt.Errorf("%w: unknown kind of frame %#x", ErrProtocol, header[0])
	}
	if _, err := io.ReadFull(r, header[1:]); err != nil {
		return 0, 0, unexpected(err)
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > int64(limit) {
		return 0, 0, fmt.Errorf("%w: a frame of %d bytes, over the limit of %d", ErrProtocol, size, limit)
	}
	return kind, int(size), nil
}

// ReadFrame reads one frame whose payload is at most limit bytes.
func ReadFrame(r io.Reader, limit int) (Kind, []byte, error) {
	kind, size, err := ReadHeader(r, limit)
	if err != nil {
		return 0, nil, err
	}
	if size <= chunkBytes {
		payload := make([]byte, size)
		_, err := io.ReadFull(r, payload)
		return kind, payload, unexpected(err)
	}
	// Memory follows the bytes that arrive, not the length that is claimed.
	var payload bytes.Buffer
	_, err = io.CopyN(&payload, r, int64(size))
	return kind, payload.Bytes(), unexpected(err)
}

// ReadJSON reads one frame of the given kind into v.
func ReadJSON(r io.Reader, want Kind, limit int, v any) error {
	kind, payload, err := ReadFrame(r, limit)
	if err != nil {
		return err
	}
	if kind != want {
		return fmt.Errorf("%w: a frame of kind %#x where %#x belongs", ErrProtocol, byte(kind), byte(want))
	}
	return Decode(payload, v)
}

// Decode parses a frame's JSON payload.
func Decode(payload []byte, v any) error {
	if err := json.Unmarshal(payload, v); err != nil {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return nil
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
