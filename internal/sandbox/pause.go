package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/durable"
	"github.com/cubby/cubby/internal/gvisor"
)

// ErrLost marks a paused or orphaned sandbox that can never come back.
var ErrLost = errors.New("the sandbox is lost")

// Pause saves the sandbox as the directory dest, and destroys it. If that
// fails it is left running, with no channel, as an orphan for Reclaim.
func (s *Sandbox) Pause(ctx context.Context, dest string) error {
	err := s.hangUp()
	if err == nil {
		err = s.saveAs(ctx, dest)
	}
	if err != nil {
		s.Disconnect()
		return err
	}
	return s.Destroy()
}

// saveAs leaves either a whole checkpoint at dest, or none.
func (s *Sandbox) saveAs(ctx context.Context, dest string) error {
	draft := filepath.Join(s.dir, "checkpoint")
	err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700), writeRecord(draft, record{Origin: s.origin}))
	if err == nil {
		err = s.container.Checkpoint(ctx, draft)
	}
	if err == nil {
		err = os.Rename(draft, dest)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return durable.Sync(filepath.Dir(dest))
}

// Wake restores what Pause saved. The checkpoint is the caller's to remove.
func (l *Launcher) Wake(ctx context.Context, checkpoint string, limits api.Limits) (*Sandbox, error) {
	err := gvisor.Verify(checkpoint)
	if errors.Is(err, gvisor.ErrDamaged) {
		err = fmt.Errorf("%w: %w", ErrLost, err)
	}
	if err != nil {
		return nil, err
	}
	saved, err := readRecord(checkpoint)
	if err != nil {
		return nil, err
	}
	s, err := l.launch(ctx, saved.Origin, checkpoint, limits.MemoryBytes)
	if err != nil {
		return nil, err
	}
	if err := s.limit(limits); err != nil {
		return nil, errors.Join(err, s.Destroy())
	}
	return s, nil
}

// Orphans lists the sandboxes on disk. Before any is started, they are those of an earlier server.
func (l *Launcher) Orphans() ([]string, error) {
	entries, err := os.ReadDir(l.dir)
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// Reclaim pauses an orphan into dest. Only a restore can give it a new channel.
func (l *Launcher) Reclaim(ctx context.Context, id, dest string) error {
	s := &Sandbox{dir: filepath.Join(l.dir, id)}
	saved, err := readRecord(s.dir)
	if err != nil {
		return errors.Join(ErrLost, l.Sweep(id))
	}
	launch, err := l.locate(saved.Origin)
	if err != nil {
		return err
	}
	s.origin = saved.Origin
	if s.container, err = gvisor.Attach(launch.GVisor, s.dir); err != nil {
		return errors.Join(ErrLost, l.Sweep(id))
	}
	err = s.saveAs(ctx, dest)
	if err = errors.Join(err, s.container.Release()); err != nil {
		return err
	}
	return l.Sweep(id)
}

// Sweep ends an orphan and removes what it had.
func (l *Launcher) Sweep(id string) error {
	dir := filepath.Join(l.dir, id)
	if err := gvisor.KillAll(dir); err != nil {
		return err
	}
	// Without a record, it was killed before it had a cgroup.
	if saved, err := readRecord(dir); err == nil && saved.Group != nil {
		if err := saved.Group.Remove(); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}
