package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

var (
	errOutside = errors.New("the path leads out of the workspace")
	errNotFile = errors.New("not a regular file")
)

func faultOf(err error) wire.Fault {
	switch {
	case errors.Is(err, errOutside):
		return wire.FaultOutside
	case errors.Is(err, errNotFile), errors.Is(err, unix.EISDIR):
		return wire.FaultNotFile
	case errors.Is(err, unix.ENOTDIR):
		return wire.FaultNotDir
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ELOOP):
		return wire.FaultNotFound
	case errors.Is(err, fs.ErrPermission):
		return wire.FaultPermission
	case errors.Is(err, unix.ENOSPC):
		return wire.FaultDiskFull
	}
	return wire.FaultOther
}

// asUser runs f with the user's rights to files. So a race against the checks
// below can reach nothing that the user's code could not reach anyway.
func asUser(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() { _, _ = unix.Setfsuid(0), unix.Setfsgid(0) }() // root can always go back
	if err := errors.Join(unix.Setfsgid(userID), unix.Setfsuid(userID)); err != nil {
		return err
	}
	return f()
}

// resolve follows the links in a path whose end need not exist, and refuses
// one that leads out of the workspace.
func resolve(relative string) (string, error) {
	existing, rest := filepath.Join(workspace, relative), ""
	for {
		real, err := filepath.EvalSymlinks(existing)
		if errors.Is(err, fs.ErrNotExist) {
			existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
			continue
		}
		if _, fromSystem := errors.AsType[unix.Errno](err); err != nil && !fromSystem {
			return "", unix.ELOOP // the one failure that EvalSymlinks words for itself
		}
		if err != nil {
			return "", err
		}
		if real != workspace && !strings.HasPrefix(real, workspace+"/") {
			return "", errOutside
		}
		return filepath.Join(real, rest), nil
	}
}

// openRegular never blocks on a FIFO.
func openRegular(path string, flag int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flag|unix.O_NONBLOCK, 0o644)
	if errors.Is(err, unix.ENXIO) {
		err = errNotFile
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotFile
	}
	if err != nil {
		closeQuietly(file)
		return nil, nil, err
	}
	return file, info, nil
}

func entryOf(info fs.FileInfo) wire.Entry {
	return wire.Entry{Name: []byte(info.Name()), Mode: uint32(info.Mode()), Size: info.Size(), Modified: info.ModTime()}
}

func openFile(relative string) (reply wire.Reply, content io.ReadCloser, err error) {
	err = asUser(func() error {
		path, err := resolve(relative)
		if err != nil {
			return err
		}
		file, info, err := openRegular(path, os.O_RDONLY)
		if err != nil {
			return err
		}
		reply.Entries = []wire.Entry{entryOf(info)}
		// A file that is still growing is sent as long as it was.
		content = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(file, info.Size()), file}
		return nil
	})
	return reply, content, err
}

// writeFile replaces a file all at once, so a broken upload leaves the old one whole.
func (g *guest) writeFile(relative string, content io.Reader) (reply wire.Reply, err error) {
	var path string
	var staged *os.File
	mode := fs.FileMode(0o644)
	err = asUser(func() (err error) {
		if path, err = resolve(relative); err != nil {
			return err
		}
		if old, err := os.Stat(path); err == nil {
			if !old.Mode().IsRegular() {
				return errNotFile
			}
			reply.Existed, mode = true, old.Mode().Perm()
		}
		// /tmp is on the workspace's file system, and out of its sight.
		staged, err = os.CreateTemp("/tmp", ".upload-")
		return err
	})
	if err != nil {
		return reply, err
	}
	defer closeQuietly(staged)
	_, err = io.CopyBuffer(struct{ io.Writer }{staged}, content, make([]byte, 256<<10))
	if err == nil {
		err = g.changes.quietly(path, func() error {
			if err := errors.Join(staged.Chmod(mode), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
				return err
			}
			return os.Rename(staged.Name(), path)
		})
	}
	if err != nil {
		_ = unix.Unlink(staged.Name()) // the first error is the one to report
		return reply, err
	}
	info, err := staged.Stat()
	if err == nil {
		reply.Entries = []wire.Entry{entryOf(info)}
	}
	return reply, err
}

// removeFile removes a file, a link or a whole directory.
func (g *guest) removeFile(relative string) error {
	var path string
	err := asUser(func() error {
		dir, err := resolve(filepath.Dir(relative))
		if err != nil {
			return err
		}
		path = filepath.Join(dir, filepath.Base(relative))
		_, err = os.Lstat(path)
		return err
	})
	if err != nil {
		return err
	}
	return g.changes.quietly(path, func() error { return os.RemoveAll(path) })
}

// listDir returns, by name, up to limit entries that come after the given one.
func listDir(relative, after string, limit int) (reply wire.Reply, err error) {
	err = asUser(func() error {
		path, err := resolve(relative)
		if err != nil {
			return err
		}
		names, err := readNames(path)
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name <= after })
		slices.Sort(names)
		reply.More = len(names) > limit
		for _, name := range names[:min(limit, len(names))] {
			if info, err := os.Lstat(filepath.Join(path, name)); err == nil {
				reply.Entries = append(reply.Entries, entryOf(info))
			}
		}
		return nil
	})
	return reply, err
}

func readNames(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(dir)
	return dir.Readdirnames(-1)
}
