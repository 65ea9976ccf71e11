package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/cubby/cubby/internal/wire"
)

const (
	// answerTimeout bounds the wait for what a guest should do at once.
	answerTimeout = time.Minute
	// maxStrayBytes bounds what may come before a greeting: the rest of an earlier session.
	maxStrayBytes = 256 << 20
	maxReplyBytes = 4 << 20
)

var longAgo = time.Unix(1, 0)

// Refusal is a guest's answer that it could not do what was asked.
type Refusal struct {
	Fault  wire.Fault
	Detail string
}

func (r *Refusal) Error() string { return r.Detail }

func (s *Sandbox) connect(ctx context.Context) (err error) {
	if err := s.channel.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = s.channel.SetDeadline(longAgo) })
	err = skipPast(s.channel, wire.Hello)
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("the sandbox did not answer as it started: %w", err)
	}
	if err := s.channel.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if s.mux, err = wire.Multiplex(s.channel, true); err != nil {
		return err
	}
	s.relays.Go(s.relayToolCalls)
	return nil
}

// skipPast reads up to a marker, after which the guest is silent until it is spoken to.
func skipPast(r io.Reader, marker string) error {
	buffer := make([]byte, 32<<10)
	kept := 0
	for total := 0; total < maxStrayBytes; {
		n, err := r.Read(buffer[kept:])
		seen := buffer[:kept+n]
		if bytes.Contains(seen, []byte(marker)) {
			return nil
		}
		if err != nil {
			return err
		}
		total += n
		kept = copy(buffer, seen[max(0, len(seen)-len(marker)):])
	}
	return fmt.Errorf("%w: no greeting", wire.ErrProtocol)
}

// hangUp ends the session on the channel, and waits until a checkpoint is safe.
func (s *Sandbox) hangUp() error {
	_ = s.mux.Close() // never fails
	if err := errors.Join(s.channel.SetDeadline(time.Now().Add(answerTimeout)), s.channel.Out.Close()); err != nil {
		return err
	}
	if err := skipPast(s.channel, wire.Goodbye); err != nil {
		return fmt.Errorf("the sandbox did not come to rest: %w", err)
	}
	return nil
}

// Disconnect closes the channel, which fails every operation on it at once.
func (s *Sandbox) Disconnect() {
	if s.mux != nil {
		_ = s.mux.Close() // never fails
	}
	s.channel.Close()
}

// operation is a stream that ends with its context.
type operation struct {
	*yamux.Stream
	unwatch func() bool
}

func (s *Sandbox) begin(ctx context.Context, request wire.Request) (operation, error) {
	stream, err := s.mux.OpenStream()
	if err != nil {
		return operation{}, err
	}
	op := operation{stream, context.AfterFunc(ctx, func() { _ = stream.SetDeadline(longAgo) })}
	if err := wire.WriteJSON(stream, wire.KindRequest, request); err != nil {
		return operation{}, errors.Join(err, op.Close())
	}
	return op, nil
}

func (op operation) Close() error {
	op.unwatch()
	return op.Stream.Close()
}

func (op operation) reply() (reply wire.Reply, err error) {
	if err = wire.ReadJSON(op, wire.KindReply, maxReplyBytes, &reply); err == nil && reply.Fault != "" {
		err = &Refusal{reply.Fault, reply.Detail}
	}
	return reply, err
}

// ask sends a request, then content if there is any, and returns the reply.
func (s *Sandbox) ask(ctx context.Context, request wire.Request, content io.Reader) (reply wire.Reply, err error) {
	op, err := s.begin(ctx, request)
	if err != nil {
		return reply, err
	}
	defer func() { _ = op.Close() }() // fails only if the channel has
	if content == nil {
		return op.reply()
	}
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		reply, err = op.reply()
		_ = op.SetWriteDeadline(longAgo) // an early answer is a refusal: stop sending
	}()
	if source, broke := errors.AsType[wire.SourceError](wire.SendData(op, content)); broke {
		_ = op.SetReadDeadline(longAgo)
		<-answered
		return wire.Reply{}, source
	}
	<-answered
	return reply, err
}

func (s *Sandbox) askBriefly(ctx context.Context, request wire.Request, content io.Reader) (wire.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return s.ask(ctx, request, content)
}

// Mount makes /mnt/servers the tree in a tar, unless it is that already.
func (s *Sandbox) Mount(ctx context.Context, digest string, tar []byte) error {
	if s.mounted == digest {
		return nil
	}
	if _, err := s.askBriefly(ctx, wire.Request{Op: wire.OpMount}, bytes.NewReader(tar)); err != nil {
		return fmt.Errorf("mounting /mnt/servers: %w", err)
	}
	s.mounted = digest
	return nil
}
