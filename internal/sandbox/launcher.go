// Package sandbox starts gVisor sandboxes from templates, keeps a pool of them,
// and talks to each over its one channel. Nothing a guest sends is trusted.
package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/assets"
	"github.com/cubby/cubby/internal/cgroup"
	"github.com/cubby/cubby/internal/gvisor"
	"github.com/cubby/cubby/internal/image"
)

const (
	recordName = "cubby.json"
	// idleBytes is about what an idle sandbox holds. It sets how many a host takes.
	idleBytes = 128 << 20
)

// Launcher owns the sandboxes under one directory.
type Launcher struct {
	dir      string // holds a directory for each sandbox
	store    *assets.Store
	ownStore *assets.Store // for templates that are not shared
	cgroups  *cgroup.Tree

	starting chan struct{} // bounds the restores under way
	live     atomic.Int64
	capacity int64

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu        sync.Mutex
	templates map[Shape]*template
}

// origin is what a sandbox was made of. A checkpoint of it opens only with the same.
type origin struct {
	Shape
	GVisor, Guest, ImageDigest string
}

// record is kept in a sandbox's directory, for the next server if this one is killed.
type record struct {
	Origin origin
	Group  *cgroup.Group
}

// NewLauncher keeps its files under dir, which no other process may be using.
func NewLauncher(dir string, store *assets.Store, cgroups *cgroup.Tree) (*Launcher, error) {
	l := &Launcher{
		dir: filepath.Join(dir, "sandboxes"), store: store, cgroups: cgroups,
		starting: make(chan struct{}, 2*runtime.NumCPU()), templates: map[Shape]*template{},
	}
	var host unix.Sysinfo_t
	err := errors.Join(os.MkdirAll(l.dir, 0o700), unix.Sysinfo(&host))
	if err != nil {
		return nil, err
	}
	// Sandboxes are found again by this path, so it must have one spelling.
	if l.dir, err = filepath.EvalSymlinks(l.dir); err != nil {
		return nil, err
	}
	if l.ownStore, err = assets.Open(filepath.Join(dir, "cache"), nil); err != nil {
		return nil, err
	}
	l.capacity = max(8, int64(host.Totalram)*int64(host.Unit)/idleBytes)
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l, nil
}

// Close stops builds and waits for discarded sandboxes to go. Others are left as they are.
func (l *Launcher) Close() {
	l.cancel()
	l.work.Wait()
}

// Start restores a new sandbox from the shape's template. Configure it before it runs users' code.
func (l *Launcher) Start(ctx context.Context, shape Shape) (*Sandbox, error) {
	t, err := l.template(ctx, shape)
	if err != nil {
		return nil, err
	}
	return l.launch(ctx, t.origin, t.dir, bootMemoryBytes)
}

func (l *Launcher) launch(ctx context.Context, from origin, checkpoint string, memoryBytes int64) (_ *Sandbox, err error) {
	id := strings.ToLower(rand.Text())
	s := &Sandbox{ID: id, launcher: l, origin: from, dir: filepath.Join(l.dir, id), group: l.cgroups.Group(id)}
	live := l.live.Add(1)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Destroy())
		}
	}()
	if live > l.capacity {
		return nil, api.Errorf(api.Overloaded, "this machine has its limit of %d live sandboxes, one for each 128 MiB of memory; delete sessions that are no longer needed", l.capacity)
	}
	launch, err := l.locate(from)
	if err != nil {
		return nil, err
	}
	launch.Dir, launch.Checkpoint, launch.Spawn = s.dir, checkpoint, s.group.Spawn

	select {
	case l.starting <- struct{}{}:
		defer func() { <-l.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := writeRecord(s.dir, record{from, s.group}); err != nil {
		return nil, err
	}
	if err := s.group.Create(); err != nil {
		return nil, err
	}
	// No code of a user's is waited for yet, so a restore may use a second CPU.
	if err := s.limit(api.Limits{CPUs: float64(max(2, from.Threads)), MemoryBytes: memoryBytes, Processes: maxProcesses}); err != nil {
		return nil, err
	}
	if s.container, s.channel, err = gvisor.Start(ctx, launch); err != nil {
		return nil, err
	}
	return s, s.connect(ctx)
}

// locate finds an origin's assets, which an upgrade leaves in the store.
func (l *Launcher) locate(from origin) (gvisor.Launch, error) {
	runsc, hasRunsc := l.store.ByDigest(assets.GVisor().Kind, from.GVisor)
	guest, hasGuest := l.store.ByDigest(guestKind, from.Guest)
	root, hasRoot := image.ByDigest(l.store, from.ImageDigest)
	if !hasRunsc || !hasGuest || !hasRoot {
		return gvisor.Launch{}, fmt.Errorf("%s lacks the gVisor, init or image that this sandbox was made with; point CUBBY_ASSETS at the directory that has them", l.store.Dir())
	}
	disks := gvisor.Disks{Root: root, Guest: filepath.Join(guest.Dir, guestFSName), DiskBytes: from.DiskBytes}
	return gvisor.Launch{GVisor: runsc.Dir, Disks: disks}, nil
}

func writeRecord(dir string, r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, recordName), text, 0o600)
}

func readRecord(dir string) (r record, err error) {
	text, err := os.ReadFile(filepath.Join(dir, recordName))
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}
