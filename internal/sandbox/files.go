package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cubby/cubby/internal/wire"
)

// WriteFile replaces a file in the workspace, all at once or not at all. A
// failure of content comes back as a wire.SourceError.
func (s *Sandbox) WriteFile(ctx context.Context, path string, content io.Reader) (entry wire.Entry, existed bool, err error) {
	reply, err := s.ask(ctx, wire.Request{Op: wire.OpWrite, Path: []byte(path)}, content)
	if err == nil {
		entry, err = soleEntry(reply)
	}
	return entry, reply.Existed, err
}

// OpenFile streams a file from the workspace. The content is no longer than the entry says.
func (s *Sandbox) OpenFile(ctx context.Context, path string) (entry wire.Entry, content io.ReadCloser, err error) {
	op, err := s.begin(ctx, wire.Request{Op: wire.OpRead, Path: []byte(path)})
	if err != nil {
		return entry, nil, err
	}
	reply, err := op.reply()
	if err == nil {
		entry, err = soleEntry(reply)
	}
	if err != nil {
		return entry, nil, errors.Join(err, op.Close())
	}
	return entry, struct {
		io.Reader
		io.Closer
	}{io.LimitReader(wire.NewDataReader(op), entry.Size), op}, nil
}

// List returns, by name, up to limit entries of a directory that come after the given one.
func (s *Sandbox) List(ctx context.Context, dir, after string, limit int) (entries []wire.Entry, more bool, err error) {
	reply, err := s.askBriefly(ctx, wire.Request{Op: wire.OpList, Path: []byte(dir), After: []byte(after), Limit: limit}, nil)
	return reply.Entries[:min(limit, len(reply.Entries))], reply.More, err
}

// Remove removes a file, a link or a whole directory.
func (s *Sandbox) Remove(ctx context.Context, path string) error {
	_, err := s.askBriefly(ctx, wire.Request{Op: wire.OpRemove, Path: []byte(path)}, nil)
	return err
}

func soleEntry(reply wire.Reply) (wire.Entry, error) {
	if len(reply.Entries) != 1 || reply.Entries[0].Size < 0 {
		return wire.Entry{}, fmt.Errorf("%w: the reply describes no file", wire.ErrProtocol)
	}
	return reply.Entries[0], nil
}
