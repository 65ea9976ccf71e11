package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/assets"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/gvisor"
	"github.com/cubby/cubby/internal/image"
	"github.com/cubby/cubby/internal/wire"
)

const (
	templateKind = "templates"
	// templateRevision stands for the container's spec in a template's key. Raise it when that changes.
	templateRevision = "1"
	// maxOwnTemplates bounds the templates that a home keeps for unusual shapes.
	maxOwnTemplates = 16
	bootTimeout     = 5 * time.Minute
	bootMemoryBytes = 1 << 30
)

// Shape is what a template fixes for the sandboxes that are restored from it.
type Shape struct {
	Image     string
	DiskBytes int64
	Threads   int // for BLAS and the like
}

// ShapeOf returns the shape that serves an image and limits.
func ShapeOf(image string, limits api.Limits) Shape {
	return Shape{Image: image, DiskBytes: limits.DiskBytes, Threads: min(int(math.Ceil(limits.CPUs)), runtime.NumCPU())}
}

// template is a checkpoint of a booted guest, or the wait for one.
type template struct {
	ready  chan struct{}
	dir    string
	origin origin
	err    error
}

// Check names what this host lacks to build the image and the rest, with the fix.
func Check(store *assets.Store, imageName string) error {
	if err := image.Check(store, imageName); err != nil {
		return err
	}
	return store.Check(assets.GVisor(), guestRecipe())
}

// IsBuilt reports whether a sandbox of the image can start within seconds.
func IsBuilt(store *assets.Store, imageName string) bool {
	_, hasImage := image.Find(store, imageName)
	_, hasGVisor := store.Find(assets.GVisor())
	_, hasGuest := store.Find(guestRecipe())
	return hasImage && hasGVisor && hasGuest
}

// template builds in the background, so a caller that gives up wastes nothing.
func (l *Launcher) template(ctx context.Context, shape Shape) (*template, error) {
	l.mu.Lock()
	t := l.templates[shape]
	if t == nil || t.isStale() {
		t = &template{ready: make(chan struct{})}
		l.templates[shape] = t
		l.work.Go(func() {
			defer close(t.ready)
			t.err = l.fill(l.ctx, t, shape)
		})
	}
	l.mu.Unlock()
	select {
	case <-t.ready:
		return t, t.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *template) isStale() bool {
	select {
	case <-t.ready:
		_, missing := os.Stat(t.dir)
		return t.err != nil || missing != nil
	default:
		return false
	}
}

func (l *Launcher) fill(ctx context.Context, t *template, shape Shape) error {
	if err := Check(l.store, shape.Image); err != nil {
		return err
	}
	runsc, err := l.store.Ensure(ctx, assets.GVisor())
	if err != nil {
		return err
	}
	guest, err := l.store.Ensure(ctx, guestRecipe())
	if err != nil {
		return err
	}
	root, err := image.Ensure(ctx, l.store, shape.Image)
	if err != nil {
		return err
	}
	t.origin = origin{Shape: shape, GVisor: runsc.Digest, Guest: guest.Digest, ImageDigest: root.Digest}
	recipe := assets.Recipe{
		Kind:  templateKind,
		Key:   assets.Key(templateRevision, fmt.Sprint(t.origin, root.Preload), cpuFeatures()),
		Title: "a template of the " + shape.Image + " image",
		Build: func(ctx context.Context, b *assets.Build) error {
			return l.makeTemplate(ctx, b.Dir, t.origin, root.Preload)
		},
	}
	// The usual shapes are worth sharing. The rest could fill a disk, so they are kept to a number.
	if usual := config.Default().Limits; shape.DiskBytes == usual.DiskBytes && shape.Threads == 1 {
		t.dir, err = ensureSound(ctx, l.store, recipe)
		if !assets.IsReadOnly(err) {
			return err
		}
	}
	if t.dir, err = ensureSound(ctx, l.ownStore, recipe); err != nil {
		return err
	}
	return l.ownStore.Trim(templateKind, maxOwnTemplates)
}

func ensureSound(ctx context.Context, store *assets.Store, recipe assets.Recipe) (string, error) {
	if asset, found := store.Find(recipe); found {
		if err := gvisor.Verify(asset.Dir); !errors.Is(err, gvisor.ErrDamaged) {
			return asset.Dir, err
		}
		if err := os.RemoveAll(asset.Dir); err != nil {
			return "", err
		}
	}
	asset, err := store.Ensure(ctx, recipe)
	return asset.Dir, err
}

func (l *Launcher) makeTemplate(ctx context.Context, dir string, from origin, preload []string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	s, err := l.launch(ctx, from, "", bootMemoryBytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Destroy()) }()
	boot := wire.Request{Op: wire.OpBoot, Boot: &wire.Boot{Preload: preload, Threads: from.Threads}}
	if _, err := s.ask(ctx, boot, nil); err != nil {
		return err
	}
	if err := s.hangUp(); err != nil {
		return err
	}
	return s.container.Checkpoint(ctx, dir)
}

// cpuFeatures tells apart machines that share a store: a checkpoint needs the features it was taken with.
var cpuFeatures = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if strings.HasPrefix(line, "flags") || strings.HasPrefix(line, "Features") {
			return line
		}
	}
	return ""
})
