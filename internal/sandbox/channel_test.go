package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"

	"github.com/cubby/cubby/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// withGuest connects a Sandbox to a stand-in for a PID 1 that has been taken over.
func withGuest(t *testing.T, guest func(wire.Channel)) *Sandbox {
	t.Helper()
	guestIn, hostOut, inErr := os.Pipe()
	hostIn, guestOut, outErr := os.Pipe()
	_, helloErr := guestOut.WriteString(wire.Hello)
	s := &Sandbox{channel: wire.Channel{In: hostIn, Out: hostOut}}
	if err := errors.Join(inErr, outErr, helloErr, s.connect(t.Context())); err != nil {
		t.Fatal(err)
	}
	channel, ended := wire.Channel{In: guestIn, Out: guestOut}, make(chan struct{})
	go func() { defer close(ended); guest(channel) }()
	t.Cleanup(func() { s.Disconnect(); s.relays.Wait(); <-ended; channel.Close() })
	return s
}

// answering answers every stream with the same bytes.
func answering(answer []byte) func(wire.Channel) {
	return func(channel wire.Channel) {
		mux, _ := wire.Multiplex(channel, false)
		defer func() { _ = mux.Close() }()
		for stream, err := mux.AcceptStream(); err == nil; stream, err = mux.AcceptStream() {
			_, _ = stream.Write(answer)
		}
	}
}

func frame(kind wire.Kind, payload string) []byte {
	var b bytes.Buffer
	_ = wire.WriteFrame(&b, kind, []byte(payload))
	return b.Bytes()
}

func TestGarbageOnTheChannelEndsIt(t *testing.T) {
	s := withGuest(t, func(channel wire.Channel) { _, _ = channel.Write(bytes.Repeat([]byte("garbage"), 100)) })
	if _, _, err := s.List(t.Context(), ".", "", 1); err == nil || s.Alive() {
		t.Errorf("the listing gave %v, and the sandbox is alive: %t", err, s.Alive())
	}
}

func TestGarbageInAStreamIsAProtocolError(t *testing.T) {
	for name, answer := range map[string][]byte{
		"text":              []byte("Segmentation fault\n"),
		"a frame of 4 GiB":  {byte(wire.KindReply), 0xff, 0xff, 0xff, 0xff},
		"broken JSON":       frame(wire.KindReply, "{"),
		"an answer to none": frame(wire.KindReply, `{"id": "another"}`),
	} {
		t.Run(name, func(t *testing.T) {
			s := withGuest(t, answering(answer))
			if _, _, err := s.OpenFile(t.Context(), "a"); !errors.Is(err, wire.ErrProtocol) {
				t.Errorf("a download gave %v", err)
			}
			err := s.SendCell(wire.Cell{ID: "mine"})
			if err == nil {
				_, err = s.Follow("mine", func(wire.Kind, []byte) {})
			}
			if !errors.Is(err, wire.ErrProtocol) {
				t.Errorf("a cell gave %v", err)
			}
		})
	}
}

func TestADownloadIsNoLongerThanAnnounced(t *testing.T) {
	s := withGuest(t, answering(append(frame(wire.KindReply, `{"Entries": [{"Size": 2}]}`), frame(wire.KindData, "abcdef")...)))
	_, content, err := s.OpenFile(t.Context(), "a")
	if err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(content)
	if err = errors.Join(err, content.Close()); string(got) != "ab" || err != nil {
		t.Errorf("read %q (%v)", got, err)
	}
}

func TestASilentGuestCannotHoldACallerWhoGivesUp(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	s := withGuest(t, func(channel wire.Channel) {
		mux, _ := wire.Multiplex(channel, false)
		_, _ = mux.AcceptStream()
		giveUp()
		<-mux.CloseChan()
	})
	if _, _, err := s.WriteFile(ctx, "a", strings.NewReader(strings.Repeat("x", 8<<20))); !errors.Is(err, yamux.ErrTimeout) {
		t.Errorf("the upload gave %v", err)
	}
}

func TestAGreetingIsFoundAfterStrayBytesAndAcrossReads(t *testing.T) {
	if err := skipPast(iotest.OneByteReader(strings.NewReader("stray"+wire.Goodbye+wire.Hello)), wire.Hello); err != nil {
		t.Error(err)
	}
	if err := skipPast(strings.NewReader(wire.Goodbye), wire.Hello); !errors.Is(err, io.EOF) {
		t.Errorf("with no greeting: %v", err)
	}
}
