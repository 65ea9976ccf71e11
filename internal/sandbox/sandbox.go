package sandbox

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/cgroup"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/gvisor"
	"github.com/cubby/cubby/internal/wire"
)

const (
	// memoryHeadroom is for gVisor itself, and for the guest to stop a culprit
	// before the host's OOM killer takes the whole sandbox.
	memoryHeadroom = 256 << 20
	// gVisor panics at the host's limit on tasks, so the guest must meet its own first.
	baseTasks       = 1024
	tasksPerProcess = 8
	maxProcesses    = config.MaxProcesses
)

// Sandbox is one live guest. File operations may run at any time; Mount and
// cells must come one at a time.
type Sandbox struct {
	ID string

	launcher  *Launcher
	origin    origin
	dir       string
	group     *cgroup.Group
	container *gvisor.Container

	channel wire.Channel
	mux     *yamux.Session
	cells   *cellStream
	mounted string // the digest of /mnt/servers
	onTool  atomic.Pointer[ToolHandler]
	relays  sync.WaitGroup

	memory       int64
	memoryReadAt time.Time

	destroyOnce sync.Once
	destroyErr  error
}

// Image identifies the sandbox's root file system.
func (s *Sandbox) Image() api.Image {
	return api.Image{Name: s.origin.Image, Digest: s.origin.ImageDigest}
}

// Configure gives a new sandbox to its one session. A lasting one outlives a killed server.
func (s *Sandbox) Configure(ctx context.Context, limits api.Limits, env map[string]string, lasting bool) error {
	settings := &wire.Settings{
		Env: env, MemoryBytes: limits.MemoryBytes, Processes: limits.Processes,
		Lasting: lasting, SelfMeter: !s.group.Meters(),
	}
	if _, err := s.askBriefly(ctx, wire.Request{Op: wire.OpConfigure, Settings: settings}, nil); err != nil {
		return err
	}
	return s.limit(limits)
}

func (s *Sandbox) limit(limits api.Limits) error {
	return s.group.Set(cgroup.Limits{
		CPUs:        limits.CPUs,
		MemoryBytes: limits.MemoryBytes + memoryHeadroom,
		Tasks:       baseTasks + tasksPerProcess*limits.Processes,
	})
}

// Alive is false once the channel has closed, for whatever reason.
func (s *Sandbox) Alive() bool { return !s.mux.IsClosed() }

// CPU is the processor time used so far, as the host counts it; 0 without a cgroup.
func (s *Sandbox) CPU() time.Duration { return s.group.CPU() }

// Memory is what the sandbox held at most maxAge ago, gVisor included; 0 without
// a cgroup. It is for whoever runs the current cell.
func (s *Sandbox) Memory(maxAge time.Duration) int64 {
	if time.Since(s.memoryReadAt) >= maxAge {
		s.memory, s.memoryReadAt = s.group.Memory(), time.Now()
	}
	return s.memory
}

// OOMKilled reports whether the host ended the sandbox for its memory. Ask before Destroy.
func (s *Sandbox) OOMKilled() bool { return s.group.OOMKilled() }

// Destroy ends the sandbox and removes all that it had. It may be called more than once.
func (s *Sandbox) Destroy() error {
	s.destroyOnce.Do(func() {
		var err error
		if s.container != nil {
			s.Disconnect()
			err = s.container.Kill()
			s.relays.Wait()
		}
		// The directory says where the cgroup is, so it stays if that does.
		if err = errors.Join(err, s.group.Remove()); err == nil {
			err = os.RemoveAll(s.dir)
		}
		s.destroyErr = err
		s.launcher.live.Add(-1)
	})
	return s.destroyErr
}

// Discard is Destroy for a caller who should not wait. What it fails to
// remove is swept up at the next start.
func (s *Sandbox) Discard() {
	s.Disconnect()
	s.launcher.work.Go(func() { _ = s.Destroy() })
}
