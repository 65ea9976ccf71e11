package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/cubby/cubby/internal/durable"
)

const checksumsName = "checksums.json"

// ErrDamaged marks a checkpoint whose files are not as they were written.
var ErrDamaged = errors.New("the checkpoint is damaged")

// Checkpoint saves the container into dir, which must exist, and syncs it to
// disk. The container goes on running, whether or not that works.
func (c *Container) Checkpoint(ctx context.Context, dir string) error {
	cmd := runsc(ctx, c.gvisor, c.dir, "checkpoint", "--leave-running", "--compression=none", "--image-path="+dir)
	if err := run(cmd, (*exec.Cmd).Start); err != nil {
		return fmt.Errorf("runsc checkpoint: %w", err)
	}
	sums, err := checksums(dir)
	if err != nil {
		return err
	}
	text, err := json.Marshal(sums)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, checksumsName), text, 0o600); err != nil {
		return err
	}
	for name := range sums {
		err = errors.Join(err, durable.Sync(filepath.Join(dir, name)))
	}
	return errors.Join(err, durable.Sync(filepath.Join(dir, checksumsName)), durable.Sync(dir))
}

// Verify checks a checkpoint's files. runsc would restore a flipped bit without a word.
func Verify(dir string) error {
	var want map[string]uint32
	text, err := os.ReadFile(filepath.Join(dir, checksumsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if json.Unmarshal(text, &want) != nil {
		return ErrDamaged
	}
	got, err := checksums(dir)
	if err == nil && !maps.Equal(got, want) {
		return ErrDamaged
	}
	return err
}

func checksums(dir string) (map[string]uint32, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	sums := map[string]uint32{}
	buffer := make([]byte, 256<<10)
	for _, entry := range entries {
		if entry.Name() == checksumsName {
			continue
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		_, err = io.CopyBuffer(sum, struct{ io.Reader }{file}, buffer)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		sums[entry.Name()] = sum.Sum32()
	}
	return sums, nil
}
