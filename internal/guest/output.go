package guest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

const (
	pipeBytes = 1 << 20
	// A program that wakes us floodWakes times in floodWindow is read every gatherDelay instead.
	floodWakes  = 20
	floodWindow = 10 * time.Millisecond
	gatherDelay = 5 * time.Millisecond

	backgroundLog      = "/tmp/cubby/background.log"
	backgroundLogBytes = 1 << 20
)

// outputPipe is an interpreter's stdout or stderr. It is always being read, so
// that a background job never blocks on it, and it outlives the interpreter.
type outputPipe struct {
	kind    wire.Kind
	readFD  int
	writeFD int

	mu     sync.Mutex
	sink   *cellOutput // the running cell's; nil between cells
	buffer []byte
}

func newOutputPipe(kind wire.Kind) (*outputPipe, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	_, sizeErr := unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeBytes)
	// Only the pipe's owner can open it again, as `echo >/dev/stderr` does.
	if err := errors.Join(sizeErr, unix.Fchown(fds[1], userID, userID), unix.SetNonblock(fds[0], true)); err != nil {
		return nil, err
	}
	p := &outputPipe{kind: kind, readFD: fds[0], writeFD: fds[1], buffer: make([]byte, 64<<10)}
	go func() {
		for {
			p.followTrickle()
			time.Sleep(gatherDelay)
			for p.drain() > 0 {
				time.Sleep(gatherDelay)
			}
		}
	}()
	return p, nil
}

// followTrickle passes output on as it comes, and returns when it comes too often for that.
func (p *outputPipe) followTrickle() {
	// While a descriptor is in the poller, every write wakes us; closing this one takes it out.
	fd, err := unix.FcntlInt(uintptr(p.readFD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	watched := os.NewFile(uintptr(fd), "output")
	defer closeQuietly(watched)
	poller, err := watched.SyscallConn()
	if err != nil {
		return
	}
	since, wakes := time.Now(), 0
	_ = poller.Read(func(uintptr) bool { // if it fails, the caller's timer takes over
		if time.Since(since) > floodWindow {
			since, wakes = time.Now(), 0
		}
		wakes++
		return p.drain() >= pipeBytes || wakes > floodWakes
	})
}

// drain passes on everything that was written before the call, and returns its size.
func (p *outputPipe) drain() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := 0
	// The bound keeps a background flood from holding a finished cell open.
	for total < pipeBytes {
		n := readNow(p.readFD, p.buffer)
		if n <= 0 {
			break
		}
		total += n
		if p.sink == nil {
			appendBackgroundLog(p.buffer[:n])
		} else {
			_, _ = p.sink.Write(p.buffer[:n]) // fails once the host has gone
		}
		if n < len(p.buffer) {
			break
		}
	}
	return total
}

func (p *outputPipe) beginCell(host io.Writer, keep int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sink = &cellOutput{host: host, kind: p.kind, keep: keep}
}

func (p *outputPipe) endCell() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sink != nil && p.sink.spill != nil {
		closeQuietly(p.sink.spill)
	}
	p.sink = nil
}

// cellOutput sends one stream of a cell to the host. Once it is longer than the
// host will keep, it also goes to a file that later cells can search.
type cellOutput struct {
	host io.Writer
	kind wire.Kind
	keep int64

	total int64
	start []byte // the output so far, until it passes keep
	spill *os.File
}

func (o *cellOutput) Write(p []byte) (int, error) {
	before := o.total
	o.total += int64(len(p))
	if o.total <= o.keep {
		o.start = append(o.start, p...)
	} else {
		o.spillOver(before, p)
	}
	return len(p), wire.WriteFrame(o.host, o.kind, p)
}

// spillOver ignores errors: the copy is a convenience that a full disk may deny.
func (o *cellOutput) spillOver(offset int64, p []byte) {
	if offset <= o.keep {
		if o.spill = openScratchFile(wire.SpillPath(o.kind), os.O_TRUNC); o.spill != nil {
			_, _ = o.spill.Write(o.start)
		}
		o.start = nil
	}
	if room := wire.MaxSpillBytes - offset; o.spill != nil && room > 0 {
		_, _ = o.spill.Write(p[:min(room, int64(len(p)))])
	}
}

// appendBackgroundLog keeps output that belongs to no cell. A full log starts over.
func appendBackgroundLog(p []byte) {
	file := openScratchFile(backgroundLog, os.O_APPEND)
	if file == nil {
		return
	}
	defer closeQuietly(file)
	if info, err := file.Stat(); err == nil && info.Size()+int64(len(p)) > backgroundLogBytes {
		_ = file.Truncate(0)
	}
	_, _ = file.Write(p)
}

func readBackgroundLog() string { return readUserFile(backgroundLog, 8<<10) }

// openScratchFile opens a regular file for writing as the user, or returns nil.
func openScratchFile(path string, flag int) (file *os.File) {
	_ = asUser(func() (err error) {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			file, _, err = openRegular(path, os.O_WRONLY|os.O_CREATE|flag)
		}
		return err
	})
	return file
}

// readUserFile returns the start of a file that users' code could have replaced, or "".
func readUserFile(path string, limit int64) string {
	var text []byte
	_ = asUser(func() error {
		file, _, err := openRegular(path, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer closeQuietly(file)
		text, err = io.ReadAll(io.LimitReader(file, limit))
		return err
	})
	return string(text)
}
