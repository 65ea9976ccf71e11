package wire

import (
	"encoding/binary"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// A channel outlives its yamux sessions, because a checkpoint taken in the
// middle of a frame could not be resumed on another socket. The guest writes
// Hello before each session. The host ends one by shutting down its sending
// side; the guest then writes Goodbye and stays silent until it is restored.
const (
	Hello   = "\x00cubby guest 1: hello\x00"
	Goodbye = "\x00cubby guest 1: goodbye\x00"
)

// Socket is one end of the channel.
type Socket interface {
	io.ReadWriter
	SetDeadline(time.Time) error
}

// Multiplex starts a session on socket. Closing the session leaves the socket
// open, with its deadline in the past.
func Multiplex(socket Socket, isHost bool) (*yamux.Session, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false // an idle sandbox must use no CPU
	config.AcceptBacklog = MaxToolCalls
	config.MaxStreamWindowSize = 1 << 20
	config.ConnectionWriteTimeout = time.Minute
	config.StreamOpenTimeout = 0
	config.LogOutput = io.Discard
	if isHost {
		return yamux.Client(&link{Socket: socket}, config)
	}
	return yamux.Server(&link{Socket: socket}, config)
}

// link joins the two writes in which yamux sends a small frame. Each write
// wakes the other side, which is most of the cost of a round trip.
type link struct {
	Socket
	held    []byte // a header whose body comes next
	bodyDue bool
}

const (
	yamuxHeaderBytes = 12
	yamuxTypeData    = 0
	maxJoinedBytes   = 16 << 10
)

func (l *link) Write(p []byte) (int, error) {
	if l.bodyDue {
		l.bodyDue = false
		if len(l.held) == 0 {
			return l.Socket.Write(p)
		}
		frame := append(l.held, p...)
		l.held = frame[:0]
		if _, err := l.Socket.Write(frame); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	if len(p) == yamuxHeaderBytes && p[1] == yamuxTypeData {
		size := binary.BigEndian.Uint32(p[8:])
		l.bodyDue = size > 0
		if l.bodyDue && size <= maxJoinedBytes {
			l.held = append(l.held, p...)
			return len(p), nil
		}
	}
	return l.Socket.Write(p)
}

func (l *link) Close() error { return l.SetDeadline(time.Unix(1, 0)) }
