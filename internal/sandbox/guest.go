package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/cubby/cubby"
	"github.com/cubby/cubby/internal/assets"
)

const (
	guestKind   = "guest"
	guestFSName = "guest.erofs"
	pythonDir   = "internal/guest/python/"
)

// guestRecipe builds /opt/cubby: PID 1, and the Python that cells run in.
var guestRecipe = sync.OnceValue(func() assets.Recipe {
	inputs := []string{runtime.GOARCH}
	_ = walkGuestSource(func(name string, content []byte) error { // embedded files cannot fail
		inputs = append(inputs, name, string(content))
		return nil
	})
	return assets.Recipe{
		Kind: guestKind, Key: assets.Key(inputs...), Title: "the sandbox's init",
		Needs: []assets.Tool{assets.Go}, Build: buildGuest,
	}
})

func walkGuestSource(visit func(name string, content []byte) error) error {
	return fs.WalkDir(cubby.GuestSource, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return err
		}
		content, err := cubby.GuestSource.ReadFile(name)
		if err != nil {
			return err
		}
		return visit(name, content)
	})
}

func buildGuest(ctx context.Context, b *assets.Build) error {
	module, tree := filepath.Join(b.Scratch, "module"), filepath.Join(b.Scratch, "tree")
	err := walkGuestSource(func(name string, content []byte) error {
		path := filepath.Join(module, name)
		if rest, isPython := strings.CutPrefix(name, pythonDir); isPython {
			path = filepath.Join(tree, "python", rest)
		}
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
	})
	if err != nil {
		return err
	}
	err = b.Go(ctx, module, nil, "build", "-trimpath", "-ldflags=-s -w", "-o", filepath.Join(tree, "init"), "./internal/guest/init")
	if err != nil {
		return err
	}
	out, err := os.Create(filepath.Join(b.Dir, guestFSName))
	if err != nil {
		return err
	}
	return errors.Join(packEROFS(out, tree, b.Scratch), out.Close())
}

// packEROFS keeps nothing of who built the tree or when, so equal source gives an equal digest.
func packEROFS(out *os.File, tree, scratch string) error {
	image := erofs.Create(out, erofs.WithBuildTime(0, 0), erofs.WithTempDir(scratch), erofs.WithBlockSize(os.Getpagesize()))
	if err := image.CopyFrom(os.DirFS(tree)); err != nil {
		return err
	}
	err := fs.WalkDir(os.DirFS(tree), ".", func(name string, _ fs.DirEntry, err error) error {
		name, epoch := filepath.Join("/", name), time.Unix(0, 0)
		return errors.Join(err, image.Chmod(name, 0o755), image.Chown(name, 0, 0), image.Chtimes(name, epoch, epoch))
	})
	return errors.Join(err, image.Close())
}
