package server

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/cubby/cubby/internal/cgroup"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/session"
)

// maxSetups is how many commands of one home can be in set-up at once.
const maxSetups = 64

// SetUp builds what sandboxes of the images need, and starts one of each to show
// that it works. It runs beside the home's server, or without one.
func SetUp(ctx context.Context, h home.Home, images []string, progress io.Writer) (err error) {
	store, err := h.OpenAssets(progress)
	if err != nil {
		return err
	}
	for _, image := range images {
		if err := sandbox.Check(store, image); err != nil {
			return err
		}
	}
	dir, lock, err := claimBench(h)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	launcher, err := sandbox.NewLauncher(dir, store, cgroup.Discover())
	if err != nil {
		return err
	}
	defer launcher.Close()
	leftovers, err := launcher.Orphans()
	for _, id := range leftovers {
		err = errors.Join(err, launcher.Sweep(id))
	}
	shape := session.DefaultShape(config.Default())
	for _, shape.Image = range images {
		if err == nil {
			err = tryOut(ctx, launcher, shape)
		}
	}
	return err
}

// claimBench takes the first free directory for set-up's sandboxes. They are
// reused, so that a run sweeps up after one that was killed.
func claimBench(h home.Home) (string, *flock.Flock, error) {
	if err := h.Create(); err != nil {
		return "", nil, err
	}
	for n := range maxSetups {
		dir := filepath.Join(h.Path("setup"), strconv.Itoa(n))
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", nil, err
		}
		lock := flock.New(filepath.Join(dir, "lock"))
		if locked, err := lock.TryLock(); err != nil || locked {
			return dir, lock, err
		}
	}
	return "", nil, errors.New("too many commands are setting this home up at once; run `cubby setup` first")
}
