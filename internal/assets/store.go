// Package assets builds and keeps what Cubby needs but does not ship: gVisor,
// images and the guest binary.
//
// A store is a directory that several homes and users may share:
//
//	<kind>/<digest>/    a finished asset, never changed once published
//	refs/<kind>-<key>   the asset that a recipe produced, and its files
//	locks/<kind>-<key>  held while that recipe is being built
//	work/<kind>-<key>/  a build in progress, or the remains of a killed one
package assets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Store is a directory of assets. It is safe for concurrent use, within a
// process and between processes.
type Store struct {
	dir      string
	progress *progress
}

// Asset is a finished build.
type Asset struct {
	Dir    string // absolute; readable by everyone
	Digest string // "sha256:<hex>" of the names and contents of Dir's files
}

// Recipe says how to build one asset.
type Recipe struct {
	Kind  string // the store's subdirectory, such as "gvisor"
	Key   string // a hash of every input; see Key
	Title string // the asset's name in messages, such as "the data image"
	Needs []Tool // what Build runs on the host
	// Build fills b.Dir with directories and regular files.
	Build func(ctx context.Context, b *Build) error
}

func (r Recipe) id() string { return r.Kind + "-" + r.Key }

// Key hashes a recipe's inputs. Their order and boundaries count.
func Key[T string | []byte](parts ...T) string {
	var all []byte
	for _, part := range parts {
		all = fmt.Appendf(all, "%d:%s", len(part), part)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:16])
}

// Open returns the store at dir, which is not created until something has to
// be built. Builds report to progress, which may be nil.
func Open(dir string, progress io.Writer) (*Store, error) {
	if dir == "" {
		return nil, errors.New("no assets directory was given: set CUBBY_ASSETS")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("locate the assets directory: %w", err)
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory: point CUBBY_ASSETS at one", dir)
	}
	return &Store{dir: dir, progress: newProgress(progress)}, nil
}

// Dir returns the store's absolute path.
func (s *Store) Dir() string { return s.dir }

// Find returns the recipe's asset if it is built and none of its files is
// missing or cut short. It writes nothing and takes no lock.
func (s *Store) Find(r Recipe) (Asset, bool) {
	ref, err := readRef(s.refPath(r))
	if err != nil {
		return Asset{}, false
	}
	asset := s.asset(r, ref)
	if !ref.allPresent(asset.Dir) {
		return Asset{}, false
	}
	return asset, true
}

// ByDigest returns an asset whose recipe may have changed since it was built.
func (s *Store) ByDigest(kind, digest string) (Asset, bool) {
	dir := filepath.Join(s.dir, kind, filepath.Base(strings.TrimPrefix(digest, "sha256:")))
	_, err := os.Stat(dir)
	return Asset{Dir: dir, Digest: digest}, err == nil
}

// Trim removes all but the newest assets of a kind. Ensure builds them again.
func (s *Store) Trim(kind string, keep int) error {
	entries, err := os.ReadDir(filepath.Join(s.dir, kind))
	built := func(entry fs.DirEntry) time.Time {
		if info, err := entry.Info(); err == nil {
			return info.ModTime()
		}
		return time.Time{}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return built(b).Compare(built(a)) })
	for _, entry := range entries[min(keep, len(entries)):] {
		err = errors.Join(err, removeTree(filepath.Join(s.dir, kind, entry.Name())))
	}
	return err
}

// Check names, in one error, every tool that this host lacks for those of the
// recipes that are not built yet.
func (s *Store) Check(recipes ...Recipe) error {
	var needs []Tool
	for _, r := range recipes {
		if _, built := s.Find(r); !built {
			needs = append(needs, r.Needs...)
		}
	}
	return Missing(needs...)
}

// Ensure returns the recipe's asset, building it first if Find cannot find it.
// If another process is building it, Ensure waits for that one.
func (s *Store) Ensure(ctx context.Context, r Recipe) (Asset, error) {
	if asset, ok := s.Find(r); ok {
		return asset, nil
	}
	if err := Missing(r.Needs...); err != nil {
		return Asset{}, err
	}
	asset, err := s.buildOnce(ctx, r)
	switch {
	case err == nil:
		return asset, nil
	case errors.Is(err, syscall.ENOSPC):
		err = fmt.Errorf("%w\nfree some space, or point CUBBY_ASSETS at a larger disk", err)
	case IsReadOnly(err):
		err = fmt.Errorf("%w\nrun `cubby setup` as the owner of %s, or point CUBBY_ASSETS at a directory you can write", err, s.dir)
	}
	return Asset{}, fmt.Errorf("build %s: %w", r.Title, err)
}

// IsReadOnly reports whether a build failed because this user cannot write to the store.
func IsReadOnly(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func (s *Store) buildOnce(ctx context.Context, r Recipe) (_ Asset, err error) {
	for _, sub := range []string{".", r.Kind, "refs", "locks", "work"} {
		if err := makePublicDir(filepath.Join(s.dir, sub)); err != nil {
			return Asset{}, err
		}
	}
	unlock, err := s.lock(ctx, r)
	if err != nil {
		return Asset{}, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if asset, ok := s.Find(r); ok {
		return asset, nil
	}
	s.sweepAbandonedWork()

	start := time.Now()
	s.progress.printf("Building %s", r.Title)
	b, err := startBuild(s.workDir(r.id()), s.progress)
	if err != nil {
		return Asset{}, err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	if err := r.Build(ctx, b); err != nil {
		return Asset{}, err
	}
	asset, err := s.publish(r, b)
	if err != nil {
		return Asset{}, err
	}
	b.stopTicking()
	s.progress.printf("Built %s in %s", r.Title, time.Since(start).Round(time.Second))
	return asset, nil
}

func (s *Store) refPath(r Recipe) string { return filepath.Join(s.dir, "refs", r.id()) }

func (s *Store) workDir(id string) string { return filepath.Join(s.dir, "work", id) }

func (s *Store) asset(r Recipe, ref ref) Asset {
	digest := ref.digest()
	return Asset{Dir: filepath.Join(s.dir, r.Kind, digest), Digest: "sha256:" + digest}
}

// makePublicDir creates a directory that everyone can read, whatever the
// umask. An existing one keeps the mode that its owner gave it.
func makePublicDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
