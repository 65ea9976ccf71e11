package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// A channel outlives its yamux sessions, because a checkpoint taken in the
// middle of a frame could not be resumed on other pipes. The guest writes
// Hello before each session. The host ends one by closing its sending
// pipe; the guest then writes Goodbye and stays silent until it is restored.
const (
	Hello   = "\x00cubby guest 1: hello\x00"
	Goodbye = "\x00cubby guest 1: goodbye\x00"
)

// The guest's ends of the channel, in PID 1.
const (
	GuestInFD  = 3
	GuestOutFD = 4
)

// Channel is one end of a pair of pipes. It is not a socket, because a
// checkpoint keeps a host socket's descriptor number, which a restore may not match.
type Channel struct{ In, Out Pipe }

// Pipe is the part of an *os.File that a Channel uses.
type Pipe interface {
	io.ReadWriteCloser
	SetDeadline(time.Time) error
}

func (c Channel) Read(p []byte) (int, error)  { return c.In.Read(p) }
func (c Channel) Write(p []byte) (int, error) { return c.Out.Write(p) }

// SetDeadline sets that of both pipes.
func (c Channel) SetDeadline(t time.Time) error {
	return errors.Join(c.In.SetDeadline(t), c.Out.SetDeadline(t))
}

// Close closes whichever pipes are still open.
func (c Channel) Close() { _, _ = c.In.Close(), c.Out.Close() }

// Multiplex starts a session on channel. Closing the session leaves the channel
// open, with its deadline in the past.
func Multiplex(channel Channel, isHost bool) (*yamux.Session, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false // an idle sandbox must use no CPU
	config.AcceptBacklog = MaxToolCalls
	config.MaxStreamWindowSize = 1 << 20
	config.ConnectionWriteTimeout = time.Minute
	config.StreamOpenTimeout = 0
	config.LogOutput = io.Discard
	if isHost {
		return yamux.Client(&link{Channel: channel}, config)
	}
	return yamux.Server(&link{Channel: channel}, config)
}

// link joins the two writes in which yamux sends a small frame. Each write
// wakes the other side, which is most of the cost of a round trip.
type link struct {
	Channel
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
			return l.Channel.Write(p)
		}
		frame := append(l.held, p...)
		l.held = frame[:0]
		if _, err := l.Channel.Write(frame); err != nil {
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
	return l.Channel.Write(p)
}

func (l *link) Close() error { return l.SetDeadline(time.Unix(1, 0)) }
