// Package home knows the directory that one server owns, and how other commands find that server.
package home

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/cubby/cubby/internal/assets"
)

// Home is CUBBY_HOME, and the CUBBY_ASSETS that goes with it. Both are absolute.
type Home struct{ Dir, Assets string }

// Locate reads the environment. It creates nothing.
func Locate() (Home, error) {
	dir := os.Getenv("CUBBY_HOME")
	if dir == "" {
		data := os.Getenv("XDG_DATA_HOME")
		if !filepath.IsAbs(data) {
			user, err := os.UserHomeDir()
			if err != nil {
				return Home{}, fmt.Errorf("%w; set CUBBY_HOME to a directory for Cubby's data", err)
			}
			data = filepath.Join(user, ".local", "share")
		}
		dir = filepath.Join(data, "cubby")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Home{}, err
	}
	assetsDir, err := filepath.Abs(cmp.Or(os.Getenv("CUBBY_ASSETS"), filepath.Join(dir, "assets")))
	return Home{Dir: dir, Assets: assetsDir}, err
}

// Path returns the path of a file in the home.
func (h Home) Path(name string) string { return filepath.Join(h.Dir, name) }

// Create makes the home if it is not there.
func (h Home) Create() error {
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return fmt.Errorf("%w; point CUBBY_HOME at a directory that you can write", err)
	}
	return nil
}

// OpenAssets opens the store. Builds report to progress, which may be nil.
func (h Home) OpenAssets(progress io.Writer) (*assets.Store, error) {
	return assets.Open(h.Assets, progress)
}

// ServerLock is held by the home's server for as long as it runs.
func (h Home) ServerLock() *flock.Flock { return flock.New(h.Path("server.lock")) }

// HasServer reports whether a server owns the home, even one that is starting or stopping.
func (h Home) HasServer() (bool, error) {
	lock := h.ServerLock()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("%w; run this as the owner of %s, or set CUBBY_HOME", err, h.Dir)
	}
	return !free, lock.Close()
}

// OperatorKey returns the operator's key, making one at first start, and says where it is kept.
func (h Home) OperatorKey() (key, source string, err error) {
	if key := strings.TrimSpace(os.Getenv("CUBBY_OPERATOR_KEY")); key != "" {
		return key, "CUBBY_OPERATOR_KEY", nil
	}
	path := h.Path("operator.key")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte("cubby_" + strings.ToLower(rand.Text()) + "\n")
		err = writePrivate(path, text)
	}
	if key = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); err == nil && key == "" {
		err = fmt.Errorf("%s is empty; delete it, and a new key is made", path)
	}
	return key, path, err
}

// writePrivate replaces a file all at once, with mode 0600.
func writePrivate(path string, content []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return os.Rename(draft.Name(), path)
}
