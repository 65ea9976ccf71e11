package assets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Build is one run of a recipe. Its methods may be called concurrently.
type Build struct {
	Dir     string // empty at first; published if the recipe succeeds
	Scratch string // empty at first; private, and always removed

	work     string // holds Dir, Scratch and the commands' logs
	progress *progress

	mu     sync.Mutex
	ticker *ticker // of the current step, if any
}

func startBuild(work string, p *progress) (*Build, error) {
	b := &Build{Dir: filepath.Join(work, "out"), Scratch: filepath.Join(work, "scratch"), work: work, progress: p}
	if err := removeTree(work); err != nil {
		return nil, err
	}
	// Private, because package managers write their credentials into Scratch.
	for _, dir := range []string{work, b.Dir, b.Scratch} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Step announces what the build does next. The line is repeated, with the
// time so far, until the next step.
func (b *Build) Step(format string, args ...any) {
	line := "  " + fmt.Sprintf(format, args...)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ticker != nil {
		b.ticker.stop()
	}
	b.progress.printf("%s", line)
	b.ticker = b.progress.startTicker(line)
}

func (b *Build) stopTicking() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ticker != nil {
		b.ticker.stop()
		b.ticker = nil
	}
}

func (b *Build) close() error {
	b.stopTicking()
	return removeTree(b.work)
}

// removeTree is os.RemoveAll for trees that hold read-only directories.
func removeTree(root string) error {
	if err := os.RemoveAll(root); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// Whatever goes wrong here, the second attempt reports it.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(root)
}
