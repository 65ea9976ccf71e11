package guest

import (
	"bytes"
	"encoding/binary"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

// tracker knows which files of the workspace have changed.
//
// Every directory has a one-shot inotify watch. The first change in it queues
// one event, and collect then reads that directory alone. So a cell pays for the
// directories that it touched, and a busy writer neither wakes us nor fills the queue.
type tracker struct {
	root    string
	inotify int

	mu      sync.Mutex
	top     *directory
	watches map[int32]*directory
	pending map[string]difference // by path from the root
	events  [4096]byte
}

type directory struct {
	path    string // from the root
	inode   uint64
	watch   int32
	files   map[string]version
	subdirs map[string]*directory
}

// version tells two states of a file apart. The zero value is "no such file".
type version struct {
	inode    uint64
	size     int64
	modified unix.Timespec
}

type difference struct{ before, after version }

const watchMask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE |
	unix.IN_MOVE | unix.IN_ONESHOT | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW

func newTracker(root string) (*tracker, error) {
	inotify, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	t := &tracker{root: root, inotify: inotify, top: &directory{}, watches: map[int32]*directory{}, pending: map[string]difference{}}
	t.scan(t.top)
	clear(t.pending)
	return t, nil
}

// collect returns the changes since its last call, by path.
func (t *tracker) collect() []wire.Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh()
	var changes []wire.Change
	for path, d := range t.pending {
		change := wire.Change{Path: []byte(path), Size: d.after.size, Change: "modified"}
		switch {
		case d.before == d.after:
			continue
		case d.before == version{}:
			change.Change = "created"
		case d.after == version{}:
			change.Change = "deleted"
		}
		changes = append(changes, change)
	}
	clear(t.pending)
	slices.SortFunc(changes, func(a, b wire.Change) int { return bytes.Compare(a.Path, b.Path) })
	return changes
}

// quietly changes what is at an absolute path, as the user. The caller asked
// for that change, so no cell will report it.
func (t *tracker) quietly(path string, change func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := asUser(change); err != nil {
		return err
	}
	path = strings.TrimPrefix(path, t.root+"/")
	// Only this entry is read, or n uploads to one directory would cost n² stats.
	dir, name := t.top, path
	for {
		first, rest, deeper := strings.Cut(name, "/")
		if name = first; !deeper || dir.subdirs[first] == nil {
			break
		}
		dir, name = dir.subdirs[first], rest
	}
	t.scanEntry(dir, name)
	maps.DeleteFunc(t.pending, func(p string, _ difference) bool { return p == path || strings.HasPrefix(p, path+"/") })
	return nil
}

// refresh reads every directory whose watch has fired.
func (t *tracker) refresh() {
	var dirty []*directory
	for {
		n := readNow(t.inotify, t.events[:])
		if n <= 0 {
			break
		}
		for events := t.events[:n]; len(events) >= unix.SizeofInotifyEvent; {
			watch := int32(binary.NativeEndian.Uint32(events))
			if binary.NativeEndian.Uint32(events[4:])&unix.IN_Q_OVERFLOW != 0 {
				dirty = slices.AppendSeq(dirty, maps.Values(t.watches))
			} else if dir := t.watches[watch]; dir != nil {
				dirty = append(dirty, dir)
				delete(t.watches, watch)
			}
			events = events[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:]):]
		}
	}
	// Parents come first, so that a directory that has moved is not read under its old name.
	slices.SortFunc(dirty, func(a, b *directory) int { return strings.Compare(a.path, b.path) })
	for _, dir := range dirty {
		if dir.files != nil {
			t.scan(dir)
		}
	}
}

func (t *tracker) scan(dir *directory) {
	if dir.files == nil {
		dir.files, dir.subdirs = map[string]version{}, map[string]*directory{}
	}
	path := filepath.Join(t.root, dir.path)
	// The watch comes first, so that a change during the scan is not missed.
	if watch, err := unix.InotifyAddWatch(t.inotify, path, watchMask); err == nil {
		dir.watch = int32(watch)
		t.watches[dir.watch] = dir
	}
	names, _ := readNames(path) // a directory that is gone is an empty one
	names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(dir.files)), maps.Keys(dir.subdirs))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		t.scanEntry(dir, name)
	}
}

func (t *tracker) scanEntry(dir *directory, name string) {
	path := filepath.Join(dir.path, name)
	var stat unix.Stat_t
	exists := unix.Lstat(t.root+"/"+path, &stat) == nil
	isDir := exists && stat.Mode&unix.S_IFMT == unix.S_IFDIR

	if old := dir.subdirs[name]; old != nil && (!isDir || old.inode != stat.Ino) {
		t.forget(old)
		delete(dir.subdirs, name)
	}
	var now version
	if exists && !isDir {
		now = version{inode: stat.Ino, size: stat.Size, modified: stat.Mtim}
	}
	t.record(dir, name, now)
	if isDir && dir.subdirs[name] == nil {
		dir.subdirs[name] = &directory{path: path, inode: stat.Ino}
		t.scan(dir.subdirs[name])
	}
}

func (t *tracker) forget(dir *directory) {
	for name := range dir.files {
		t.record(dir, name, version{})
	}
	for _, subdir := range dir.subdirs {
		t.forget(subdir)
	}
	// A directory that moved has the same watch under its new name.
	if t.watches[dir.watch] == dir {
		delete(t.watches, dir.watch)
	}
	dir.files, dir.subdirs = nil, nil
}

func (t *tracker) record(dir *directory, name string, now version) {
	known := dir.files[name]
	if known == now {
		return
	}
	path := filepath.Join(dir.path, name)
	d, seen := t.pending[path]
	if !seen {
		d.before = known
	}
	d.after = now
	t.pending[path] = d
	if dir.files[name] = now; now == (version{}) {
		delete(dir.files, name)
	}
}
