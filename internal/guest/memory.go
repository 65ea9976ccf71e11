package guest

import (
	"bytes"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	busyPollInterval = 20 * time.Millisecond
	idlePollInterval = 250 * time.Millisecond
	// memorySlack is how far past the limit the kernel may go before it is
	// killed. The host's cgroup leaves room for it.
	memorySlack = 96 << 20
)

// memoryWatch stops the process that takes the sandbox past its limit. Left to
// the host's OOM killer, the whole sandbox would go, with its files.
type memoryWatch struct {
	python  *interpreter
	meminfo int
	wake    chan struct{}

	limit      atomic.Int64
	cellActive atomic.Bool
	background atomic.Bool // something besides the interpreters is running
	tripped    atomic.Bool // the watch acted during the current cell
}

func newMemoryWatch(python *interpreter) (*memoryWatch, error) {
	meminfo, err := unix.Open("/proc/meminfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	m := &memoryWatch{python: python, meminfo: meminfo, wake: make(chan struct{}, 1)}
	go m.run()
	return m, nil
}

func (m *memoryWatch) cellStarted() {
	m.tripped.Store(false)
	m.cellActive.Store(true)
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// run polls only while something could be allocating, so an idle sandbox sleeps.
func (m *memoryWatch) run() {
	var previous int64
	for {
		if m.background.Load() {
			select {
			case <-m.wake:
			case <-time.After(idlePollInterval):
			}
		} else {
			<-m.wake
		}
		for more := true; more; more = m.cellActive.Load() {
			time.Sleep(busyPollInterval)
			used := m.anonymousBytes()
			m.enforce(used, used > previous+1<<20)
			previous = used
		}
	}
}

func (m *memoryWatch) enforce(used int64, growing bool) {
	limit := m.limit.Load()
	farOver := used > limit+memorySlack
	// A session that is a little over and not growing may be freeing memory.
	if limit == 0 || used <= limit || (!growing && !farOver) {
		return
	}
	var culprit int
	var largest int64
	for pid, stat := range statProcesses() {
		if stat.rssBytes > largest {
			culprit, largest = pid, stat.rssBytes
		}
	}
	if culprit == 0 {
		return
	}
	m.tripped.Store(true)
	if int64(culprit) == m.python.pid.Load() && !farOver {
		_ = unix.Kill(culprit, unix.SIGUSR1) // the kernel raises MemoryError and keeps its variables
		return
	}
	_ = unix.Kill(culprit, unix.SIGKILL)
	// Its memory takes a moment to come back; a second victim would be innocent.
	for range 50 {
		if m.anonymousBytes() <= limit {
			return
		}
		time.Sleep(busyPollInterval)
	}
}

// anonymousBytes is the memory that the sandbox's processes and memory-backed files hold.
func (m *memoryWatch) anonymousBytes() int64 {
	var text [2048]byte
	rewind(m.meminfo)
	n := readNow(m.meminfo, text[:])
	_, rest, _ := bytes.Cut(text[:n], []byte("AnonPages:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	return kib << 10
}
