package tools

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cubby/cubby/internal/wrappers"
)

const (
	maxModuleEntries = 4096
	maxModuleBytes   = 32 << 20
	maxModuleDepth   = 16
)

var errModulesTooLarge = errors.New("it holds more than the limit of 32 MiB; keep data out of it")

// A moduleDirectory is the hand-written Python, as last read.
type moduleDirectory struct {
	path    string // "" for none
	log     *slog.Logger
	entries []moduleEntry
	files   wrappers.Files
}

// A moduleEntry changes whenever its file does.
type moduleEntry struct {
	name    string
	size    int64
	changed syscall.Timespec
	inode   uint64
	// leftOut, if set, is why the entry is not mounted.
	leftOut string
}

// refresh reads the directory again if anything in it has changed.
func (d *moduleDirectory) refresh() (changed bool, err error) {
	if d.path == "" {
		return false, nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot mount the modules directory %s: %w", d.path, err)
		}
	}()
	// Through a root, no link leads outside, even one made while this runs.
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()

	entries, err := scanModules(root)
	if err != nil || slices.Equal(entries, d.entries) {
		return false, err
	}
	files, room := wrappers.Files{}, int64(maxModuleBytes)
	for _, entry := range entries {
		if entry.leftOut != "" {
			d.log.Warn("a file in the modules directory is left out", "file", entry.name, "reason", entry.leftOut)
			continue
		}
		content, err := readModule(root, entry.name, room)
		if errors.Is(err, fs.ErrNotExist) { // an editor's passing file
			continue
		}
		if err != nil {
			return false, err
		}
		files[entry.name] = content
		room -= int64(len(content))
	}
	d.entries, d.files = entries, files
	return true, nil
}

func scanModules(root *os.Root) (entries []moduleEntry, err error) {
	count := 0
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__pycache__" {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		switch count++; {
		case count > maxModuleEntries:
			return fmt.Errorf("it holds more than the limit of %d files and directories; keep only modules in it", maxModuleEntries)
		case strings.Count(name, "/") >= maxModuleDepth:
			return fmt.Errorf("%s is nested more than %d deep; move it up", name, maxModuleDepth)
		case !entry.IsDir():
			entries = append(entries, describeModule(root, name))
		}
		return nil
	})
	return entries, err
}

func describeModule(root *os.Root, name string) moduleEntry {
	info, err := root.Stat(name)
	if err != nil {
		return moduleEntry{name: name, leftOut: "a link must be relative and lead to a file inside the directory"}
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.Mode().IsRegular() {
		return moduleEntry{name: name, leftOut: "it is neither a regular file nor a link to one"}
	}
	return moduleEntry{name: name, size: info.Size(), changed: stat.Ctim, inode: stat.Ino}
}

func readModule(root *os.Root, name string, room int64) ([]byte, error) {
	f, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(f, room+1))
	if int64(len(content)) > room {
		err = errModulesTooLarge
	}
	return content, errors.Join(err, f.Close())
}
