package guest

import (
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A system call made the usual way wakes Go's monitor thread, which then polls.
// Under gVisor that doubles a cell's round trip. So the calls that every cell
// makes, none of which can block, go around the scheduler.

func rawCall(trap uintptr, fd int, p []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// readNow returns how much it could read without waiting.
func readNow(fd int, p []byte) int {
	n, _ := rawCall(unix.SYS_READ, fd, p)
	return n
}

func rewind(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_LSEEK, uintptr(fd), 0, io.SeekStart) }

// anyReadable asks about several descriptors in one call. If that fails, it says yes.
func anyReadable(fds ...int) bool {
	polled := make([]unix.PollFd, len(fds))
	for i, fd := range fds {
		polled[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	var noWait unix.Timespec
	n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&polled[0])), uintptr(len(polled)), uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return n != 0
}

// rawFile waits in Go's poller, as an os.File does, and reads and writes with rawCall.
type rawFile struct {
	*os.File
	poller syscall.RawConn
}

func newRawFile(fd int, name string) (*rawFile, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), name)
	poller, err := file.SyscallConn()
	return &rawFile{file, poller}, err
}

func (f *rawFile) Read(p []byte) (n int, err error) {
	// This read will most likely find nothing, so whoever got the last one goes first.
	runtime.Gosched()
	waitErr := f.poller.Read(func(fd uintptr) bool {
		n, err = rawCall(unix.SYS_READ, int(fd), p)
		return err != unix.EAGAIN
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case n == 0 && err == nil && len(p) > 0:
		return 0, io.EOF
	}
	return n, err
}

func (f *rawFile) Write(p []byte) (written int, err error) {
	waitErr := f.poller.Write(func(fd uintptr) bool {
		for err = nil; written < len(p) && err == nil; {
			var n int
			n, err = rawCall(unix.SYS_WRITE, int(fd), p[written:])
			written += n
		}
		return err != unix.EAGAIN
	})
	if waitErr != nil {
		return written, waitErr
	}
	return written, err
}
