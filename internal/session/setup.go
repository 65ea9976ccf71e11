package session

import (
	"context"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/image"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/store"
	"github.com/cubby/cubby/internal/tools"
)

// setup is all that follows from the configuration. It is replaced whole.
type setup struct {
	config  *config.Config
	gateway *tools.Gateway
	pool    *sandbox.Pool
}

// Configure puts a configuration in force. Sessions keep their limits, and see
// the new tools from their next cell. Calls in flight to the old servers fail.
func (m *Manager) Configure(cfg *config.Config) error {
	gateway, err := tools.New(cfg, m.log)
	if err != nil {
		return err
	}
	next := &setup{config: cfg, gateway: gateway}
	next.pool = sandbox.NewPool(m.launcher, DefaultShape(cfg), cfg.Pool.Size, next.mount, m.log)
	if old := m.setup.Swap(next); old != nil {
		old.pool.Close()
		old.gateway.Close()
	}
	return nil
}

// DefaultShape is the shape of a session that asks for nothing.
func DefaultShape(cfg *config.Config) sandbox.Shape {
	return sandbox.ShapeOf(image.Names()[0], defaultLimits(cfg))
}

func defaultLimits(cfg *config.Config) api.Limits {
	l := cfg.Limits
	return api.Limits{CPUs: l.CPUs, MemoryBytes: l.MemoryBytes, DiskBytes: l.DiskBytes, Processes: l.Processes}
}

// Config returns the configuration in force.
func (m *Manager) Config() *config.Config { return m.setup.Load().config }

// PoolReady counts the warm sandboxes that are waiting.
func (m *Manager) PoolReady() int { return m.setup.Load().pool.Ready() }

// mount brings a sandbox's /mnt/servers up to date.
func (s *setup) mount(ctx context.Context, box *sandbox.Sandbox) error {
	tree, err := s.gateway.Mount(ctx)
	if err != nil {
		return err
	}
	return box.Mount(ctx, tree.Digest, tree.Tar)
}

// newSandbox returns a sandbox that is ready for users' code.
func (m *Manager) newSandbox(ctx context.Context, settings store.Settings) (*sandbox.Sandbox, error) {
	box, err := m.setup.Load().pool.Take(ctx, sandbox.ShapeOf(settings.Image.Name, settings.Limits))
	if err != nil {
		return nil, err
	}
	if err := box.Configure(ctx, settings.Limits, settings.Env, !settings.Ephemeral); err != nil {
		box.Discard()
		return nil, err
	}
	return box, nil
}
