package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cpuPeriod  = 100_000 // microseconds
	removeWait = 10 * time.Second
)

// Limits are a group's limits, as the host's kernel counts them.
type Limits struct {
	CPUs        float64
	MemoryBytes int64
	Tasks       int
}

// Group is one sandbox's cgroup. It limits only what its Tree can, which may be
// nothing. It can be stored as JSON, for a later process to remove.
type Group struct {
	V2   bool
	Dirs map[string]string // by controller

	mu     sync.Mutex
	meters map[string]*os.File // by name; they are read around every cell, so they stay open
}

func (g *Group) distinctDirs() []string {
	return slices.Compact(slices.Sorted(maps.Values(g.Dirs)))
}

// Create makes the group's directories.
func (g *Group) Create() error {
	for _, dir := range g.distinctDirs() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// Set applies limits, to a group that is empty or not.
func (g *Group) Set(limits Limits) error {
	quota := strconv.Itoa(int(limits.CPUs * cpuPeriod))
	size := strconv.FormatInt(limits.MemoryBytes, 10)
	err := g.write(pids, "pids.max", strconv.Itoa(limits.Tasks))
	if g.V2 {
		return errors.Join(err,
			g.write(cpu, "cpu.max", quota+" "+strconv.Itoa(cpuPeriod)),
			g.write(memory, "memory.max", size),
			ifPresent(g.write(memory, "memory.swap.max", "0")))
	}
	cpuErr := g.write(cpu, "cpu.cfs_quota_us", quota)
	if errors.Is(cpuErr, unix.EINVAL) {
		// v1 refuses a quota above the parent's, which then holds the group by itself.
		cpuErr = g.write(cpu, "cpu.cfs_quota_us", "-1")
	}
	// The limit with swap may never be below the one without, so it is lifted first.
	const withSwap = "memory.memsw.limit_in_bytes"
	return errors.Join(err, cpuErr,
		ifPresent(g.write(memory, withSwap, "-1")),
		g.write(memory, "memory.limit_in_bytes", size),
		ifPresent(g.write(memory, withSwap, size)))
}

// ifPresent forgives a host that does not account for swap.
func ifPresent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (g *Group) write(controller, name, value string) error {
	if dir, ok := g.Dirs[controller]; ok {
		return writeFile(filepath.Join(dir, name), value)
	}
	return nil
}

func writeFile(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// Spawn starts cmd inside the group. Moving a whole process there afterwards
// would leave it unlimited for a moment, and take a lock that costs milliseconds.
func (g *Group) Spawn(cmd *exec.Cmd) error {
	dirs := g.distinctDirs()
	if len(dirs) == 0 {
		return cmd.Start()
	}
	if !g.V2 {
		return offMainThread(func() (bool, error) { return spawnFromInside(dirs, cmd) })
	}
	dir, err := os.Open(dirs[0])
	if err != nil {
		return err
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	return errors.Join(cmd.Start(), dir.Close())
}

// spawnFromInside moves the calling thread into a v1 group for the time of a fork.
func spawnFromInside(dirs []string, cmd *exec.Cmd) (backOut bool, err error) {
	for _, dir := range dirs {
		err = errors.Join(err, writeFile(filepath.Join(dir, "tasks"), "0"))
	}
	if err == nil {
		err = cmd.Start()
	}
	backOut = true
	for _, dir := range dirs {
		backOut = writeFile(filepath.Join(filepath.Dir(dir), "tasks"), "0") == nil && backOut
	}
	return backOut, err
}

// offMainThread runs f on a thread of its own, which ends unless f leaves it
// clean. It is never the main thread, whose cgroup pays for all our memory.
func offMainThread(f func() (clean bool, err error)) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			result <- offMainThread(f)
			runtime.UnlockOSThread()
			return
		}
		clean, err := f()
		if clean {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// Meters reports whether CPU and Memory give readings.
func (g *Group) Meters() bool { return g.Dirs[memory] != "" && (g.V2 || g.Dirs[cpuacct] != "") }

// CPU is the processor time that the group has used.
func (g *Group) CPU() time.Duration {
	if g.V2 {
		return time.Duration(g.read(memory, "cpu.stat", "\nusage_usec ")) * time.Microsecond
	}
	return time.Duration(g.read(cpuacct, "cpuacct.usage", "\n"))
}

// Memory is what the group holds now, without the page cache that the host can take back.
func (g *Group) Memory() int64 {
	if g.V2 {
		return g.read(memory, "memory.stat", "\nanon ", "\nshmem ")
	}
	return g.read(memory, "memory.stat", "\nrss ", "\nshmem ")
}

// OOMKilled reports whether the host has killed something in the group for its memory.
func (g *Group) OOMKilled() bool {
	if g.V2 {
		return g.read(memory, "memory.events", "\noom_kill ") > 0
	}
	return g.read(memory, "memory.oom_control", "\noom_kill ") > 0
}

// read adds up the numbers that follow the labels in a file.
func (g *Group) read(controller, name string, labels ...string) (sum int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if dir := g.Dirs[controller]; dir != "" && g.meters != nil && g.meters[name] == nil {
		g.meters[name], _ = os.Open(filepath.Join(dir, name)) // a meter that is missing reads 0
	}
	meter := g.meters[name]
	if meter == nil {
		return 0
	}
	buffer := [2048]byte{'\n'}
	n, _ := unix.Pread(int(meter.Fd()), buffer[1:], 0)
	for _, label := range labels {
		_, rest, _ := bytes.Cut(buffer[:1+max(n, 0)], []byte(label))
		digits, _, _ := bytes.Cut(rest, []byte("\n"))
		number, _ := strconv.ParseInt(string(digits), 10, 64)
		sum += number
	}
	return sum
}

// Remove removes the group, once its dying processes have left it.
func (g *Group) Remove() (err error) {
	g.mu.Lock()
	for _, meter := range g.meters {
		_ = meter.Close() // nothing was written
	}
	g.meters = nil
	g.mu.Unlock()
	deadline := time.Now().Add(removeWait)
	for _, dir := range g.distinctDirs() {
		failure := unix.Rmdir(dir)
		for errors.Is(failure, unix.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(2 * time.Millisecond)
			failure = unix.Rmdir(dir)
		}
		if failure != nil && !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, fmt.Errorf("remove the cgroup %s: %w", dir, failure))
		}
	}
	return err
}
