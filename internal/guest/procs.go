package guest

import (
	"bytes"
	"maps"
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
	runnable bool
	cpu      time.Duration // its own and its reaped children's
	rssBytes int64
}

const (
	clockTick    = 10 * time.Millisecond
	crowd        = 32 // processes
	restPatience = 250 * time.Millisecond
)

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
		runnable: fields[0] == "R" || fields[0] == "D",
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

// offspring returns the processes that the current cell started. Background
// jobs of earlier cells, and whatever those start, are not among them.
func offspring(interpreter int, elders map[int]bool) map[int]processStat {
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
	found := maps.Clone(stats)
	maps.DeleteFunc(found, func(pid int, _ processStat) bool { return pid == interpreter || !isOffspring(pid) })
	return found
}

// signalOffspring reports whether there were any.
func signalOffspring(interpreter int, elders map[int]bool, sig syscall.Signal) bool {
	if len(processIDs()) > crowd {
		// A fork loop would starve the search and outbreed it. So everything
		// stands still meanwhile, and what is found gets no second chance.
		sig = unix.SIGKILL
		_ = unix.Kill(-1, unix.SIGSTOP)
		defer func() { _ = unix.Kill(-1, unix.SIGCONT) }()
	}
	found := offspring(interpreter, elders)
	for pid := range found {
		_ = unix.Kill(pid, sig) // it may have exited since
	}
	return len(found) > 0
}

// awaitOffspringAtRest gives what a shell did not wait for, such as the tee in
// `exec > >(tee log)`, a moment to finish or to block.
func awaitOffspringAtRest(shell int, elders map[int]bool) {
	pids := processIDs()
	maps.DeleteFunc(pids, func(pid int, _ bool) bool { return pid == shell || elders[pid] })
	if len(pids) == 0 {
		return
	}
	for deadline, calm := time.Now().Add(restPatience), 0; calm < 3 && time.Now().Before(deadline); calm++ {
		for _, stat := range offspring(shell, elders) {
			if stat.runnable {
				calm = 0
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
}
