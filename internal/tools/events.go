package tools

import (
	"bufio"
	"bytes"
	"io"
)

// maxEventFieldBytes bounds what an event holds besides its data.
const maxEventFieldBytes = 8 << 10

// An eventFilter passes on a stream of server-sent events, with the reply in
// it diverted to an exchange.
type eventFilter struct {
	io.Closer
	source *bufio.Reader
	ex     *exchange
	ready  bytes.Buffer
	err    error
}

func newEventFilter(body io.ReadCloser, ex *exchange) *eventFilter {
	return &eventFilter{Closer: body, source: bufio.NewReaderSize(body, readBufferBytes), ex: ex}
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 {
		if f.err != nil {
			return 0, f.err
		}
		f.filterEvent()
	}
	return f.ready.Read(p)
}

func (f *eventFilter) filterEvent() {
	var data message
	var fields []byte
	for blank := false; !blank && f.err == nil; {
		first, isData := true, false
		f.err = readLine(f.source, func(piece []byte) {
			if first {
				blank = len(bytes.TrimSpace(piece)) == 0
				piece, isData = bytes.CutPrefix(piece, []byte("data:"))
				if !isData && !blank && len(fields)+len(piece) <= maxEventFieldBytes {
					fields = append(append(fields, bytes.TrimSpace(piece)...), '\n')
				}
			}
			if first = false; isData {
				_, _ = data.Write(piece)
			}
		})
	}
	passed, isReply := divert(f.ex, &data)
	if f.err != nil && !isReply {
		return // the stream broke in the middle of this event
	}
	f.ready.Write(fields)
	for line := range bytes.Lines(bytes.TrimSpace(passed)) {
		f.ready.WriteString("data: ")
		f.ready.Write(line)
	}
	f.ready.WriteString("\n\n")
}
