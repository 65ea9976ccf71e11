package wire

import (
	"errors"
	"fmt"
	"io"
)

// SourceError is a failure of the reader given to SendData, as opposed to one
// of the stream.
type SourceError struct{ Err error }

func (e SourceError) Error() string { return e.Err.Error() }
func (e SourceError) Unwrap() error { return e.Err }

// SendData streams src as data frames. The closing empty frame is sent only if
// all of src was read, so the receiver can tell a whole file from part of one.
func SendData(w io.Writer, src io.Reader) error {
	frame := make([]byte, headerBytes+chunkBytes)
	for {
		n, err := fill(frame[headerBytes:], src)
		if n > 0 {
			putHeader(frame, KindData, n)
			if _, err := w.Write(frame[:headerBytes+n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return WriteFrame(w, KindData, nil)
		}
		if err != nil {
			return SourceError{err}
		}
	}
}

// fill is io.ReadFull that returns src's own error, so that a short file and a broken one stay apart.
func fill(p []byte, src io.Reader) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = src.Read(p[n:])
		n += more
	}
	return n, err
}

// DataReader reads what SendData sent. It gives io.ErrUnexpectedEOF if the
// stream ends before the closing frame.
type DataReader struct {
	stream io.Reader
	left   int // of the current frame
	ended  bool
}

// NewDataReader reads data frames from stream.
func NewDataReader(stream io.Reader) *DataReader { return &DataReader{stream: stream} }

func (d *DataReader) Read(p []byte) (int, error) {
	if d.left == 0 && !d.ended {
		kind, size, err := ReadHeader(d.stream, chunkBytes)
		if err != nil {
			return 0, unexpected(err)
		}
		if kind != KindData {
			return 0, fmt.Errorf("%w: a frame of kind %#x inside a file", ErrProtocol, byte(kind))
		}
		d.left, d.ended = size, size == 0
	}
	if d.ended {
		return 0, io.EOF
	}
	n, err := d.stream.Read(p[:min(len(p), d.left)])
	d.left -= n
	return n, unexpected(err)
}
