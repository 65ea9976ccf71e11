package guest

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// procDir stays open, since it is read after every cell.
var procDir struct {
	sync.Mutex
	fd int
}

// processIDs lists every process but PID 1.
func processIDs() map[int]bool {
	procDir.Lock()
	defer procDir.Unlock()
	if procDir.fd <= 0 {
		procDir.fd, _ = unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0) // a failure shows in the read
	}
	rewind(procDir.fd)
	pids := map[int]bool{}
	var buffer [8 << 10]byte
	for n := len(buffer); n > len(buffer)/2; { // a short read is the last
		n, _ = rawCall(unix.SYS_GETDENTS64, procDir.fd, buffer[:])
		_, _, names := unix.ParseDirent(buffer[:n], -1, nil)
		for _, name := range names {
			if name[0] < '0' || name[0] > '9' {
				continue
			}
			if pid, err := strconv.Atoi(name); err == nil && pid != 1 {
				pids[pid] = true
			}
		}
	}
	return pids
}

type processStat struct {
	parent   int
	cpu      time.Duration // its own and its reaped children's
	rssBytes int64
}

const clockTick = 10 * time.Millisecond

func statProcess(pid int) (processStat, bool) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return processStat{}, false
	}
	// The name comes first, and may hold spaces and parentheses.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 22 {
		return processStat{}, false
	}
	field := func(numberInManual int) int64 {
		n, _ := strconv.ParseInt(fields[numberInManual-3], 10, 64)
		return n
	}
	return processStat{
		parent:   int(field(4)),
		cpu:      time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick,
		rssBytes: field(24) * int64(os.Getpagesize()),
	}, true
}

func statProcesses() map[int]processStat {
	stats := map[int]processStat{}
	for pid := range processIDs() {
		if stat, ok := statProcess(pid); ok {
			stats[pid] = stat
		}
	}
	return stats
}

// signalOffspring signals the processes that the current cell started, and
// reports whether there were any. Background jobs of earlier cells, and
// whatever those start, are left alone.
func signalOffspring(interpreter int, elders map[int]bool, sig syscall.Signal) bool {
	stats := statProcesses()
	isOffspring := func(pid int) bool {
		for range len(stats) {
			if elders[pid] {
				return false
			}
			if pid = stats[pid].parent; pid <= 1 || pid == interpreter {
				return true
			}
		}
		return false
	}
	found := false
	for pid := range stats {
		if pid != interpreter && isOffspring(pid) {
			found = true
			_ = unix.Kill(pid, sig) // it may have exited since
		}
	}
	return found
}
