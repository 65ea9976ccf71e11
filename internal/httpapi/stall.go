package httpapi

import (
	"io"
	"net/http"
	"time"
)

// patientWriter and patientReader put no limit on a transfer's length, only on its pauses.
// A connection that cannot take a deadline is closed, and the I/O reports that.
type patientWriter struct{ w http.ResponseWriter }

func (p patientWriter) Write(data []byte) (written int, err error) {
	controller := http.NewResponseController(p.w)
	for len(data) > 0 && err == nil {
		_ = controller.SetWriteDeadline(time.Now().Add(stallTimeout))
		var n int
		n, err = p.w.Write(data[:min(len(data), 256<<10)])
		written, data = written+n, data[n:]
	}
	return written, err
}

type patientReader struct {
	w    http.ResponseWriter
	body io.Reader
}

func (p patientReader) Read(data []byte) (int, error) {
	controller := http.NewResponseController(p.w)
	_ = controller.SetReadDeadline(time.Now().Add(stallTimeout))
	// A deadline left in place would cancel the request while its cell runs.
	defer func() { _ = controller.SetReadDeadline(time.Time{}) }()
	return p.body.Read(data)
}
