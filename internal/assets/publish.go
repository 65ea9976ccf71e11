package assets

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cubby/cubby/internal/durable"
)

// publish moves a finished build into the store. The ref is written last, so
// a crash at any point leaves either the whole asset or no way to find it.
func (s *Store) publish(r Recipe, b *Build) (Asset, error) {
	if err := seal(b.Dir); err != nil {
		return Asset{}, err
	}
	ref, err := scan(b.Dir)
	if err != nil {
		return Asset{}, err
	}
	if len(ref) == 0 {
		return Asset{}, errors.New("the recipe produced no files")
	}
	asset := s.asset(r, ref)
	if err := rename(b.Dir, asset.Dir); errors.Is(err, fs.ErrExist) {
		err = repair(asset.Dir, ref, b)
		if err != nil {
			return Asset{}, err
		}
	} else if err != nil {
		return Asset{}, err
	}

	data, err := json.MarshalIndent(ref, "", "  ")
	if err != nil {
		return Asset{}, err
	}
	draft := filepath.Join(b.work, "ref")
	if err := os.WriteFile(draft, append(data, '\n'), 0o644); err != nil {
		return Asset{}, err
	}
	if err := seal(draft); err != nil {
		return Asset{}, err
	}
	return asset, rename(draft, s.refPath(r))
}

// repair replaces the asset at dir with the build's, unless it is sound:
// sandboxes may be running from it.
func repair(dir string, want ref, b *Build) error {
	if have, err := scan(dir); err == nil && slices.Equal(have, want) {
		return nil
	}
	if err := os.Rename(dir, filepath.Join(b.work, "damaged")); err != nil {
		return err
	}
	return rename(b.Dir, dir)
}

// seal makes a file or tree readable by everyone, and durable.
func seal(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
		return durable.Sync(path)
	})
}

// rename is a durable os.Rename.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(to))
}
