package assets

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockPollInterval = 100 * time.Millisecond

func (s *Store) lockFile(id string) *flock.Flock {
	return flock.New(filepath.Join(s.dir, "locks", id), flock.SetPermissions(0o644))
}

// lock takes the right to build r. The kernel releases it if the process dies.
func (s *Store) lock(ctx context.Context, r Recipe) (unlock func() error, err error) {
	lock := s.lockFile(r.id())
	locked, err := lock.TryLock()
	if err == nil && !locked {
		line := "Waiting for another run that is building " + r.Title
		s.progress.printf("%s", line)
		ticker := s.progress.startTicker(line)
		defer ticker.stop()
		_, err = lock.TryLockContext(ctx, lockPollInterval)
	}
	return lock.Unlock, err
}

// sweepAbandonedWork removes what killed builds left behind. Failures only
// cost disk space, and the next build tries again.
func (s *Store) sweepAbandonedWork() {
	entries, _ := os.ReadDir(filepath.Join(s.dir, "work"))
	for _, entry := range entries {
		lock := s.lockFile(entry.Name())
		if locked, _ := lock.TryLock(); locked {
			_ = removeTree(s.workDir(entry.Name()))
			_ = lock.Unlock()
		}
	}
}
