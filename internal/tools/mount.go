package tools

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cubby/cubby/internal/wrappers"
)

const moduleCheckInterval = time.Second

// A Mount is the whole tree of /mnt/servers. It is shared, and must not be changed.
type Mount struct {
	// Digest is equal for equal trees.
	Digest string
	// Tar holds directories and regular files with relative names, parents first.
	Tar []byte
}

type mountCache struct {
	mu       sync.Mutex
	modules  moduleDirectory
	checked  time.Time
	revision int64
	current  *Mount
}

// Mount returns the current tree, and costs next to nothing when that has not
// changed. In the gateway's first 20 seconds it waits for servers that are starting.
func (g *Gateway) Mount(ctx context.Context) (*Mount, error) {
	if err := g.awaitServers(ctx); err != nil {
		return nil, err
	}
	c := &g.mounts
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) >= moduleCheckInterval {
		changed, err := c.modules.refresh()
		if changed {
			c.current = nil
		}
		if err != nil {
			return nil, err
		}
		c.checked = time.Now()
	}
	if revision := g.revision.Load(); c.current == nil || c.revision != revision {
		mount, err := g.buildMount(c.modules.files)
		if err != nil {
			return nil, err
		}
		c.current, c.revision = mount, revision
	}
	return c.current, nil
}

func (g *Gateway) awaitServers(ctx context.Context) error {
	for _, s := range g.servers {
		if isClosed(s.tried) {
			continue
		}
		remaining := g.startWait - time.Since(g.started)
		if remaining <= 0 {
			break
		}
		select {
		case <-s.tried:
		case <-time.After(remaining):
		case <-ctx.Done():
			return fmt.Errorf("waiting for the MCP server %q to start: %w", s.name, ctx.Err())
		}
	}
	return nil
}

func (g *Gateway) buildMount(handWritten wrappers.Files) (*Mount, error) {
	var servers []wrappers.Server
	for _, s := range g.servers {
		servers = append(servers, s.describe())
	}
	tree, warnings := wrappers.Build(servers, handWritten)
	for _, warning := range warnings {
		g.log.Warn(warning)
	}
	archive, err := pack(tree)
	if err != nil {
		return nil, fmt.Errorf("packing /mnt/servers: %w", err)
	}
	sum := sha256.Sum256(archive)
	return &Mount{Digest: hex.EncodeToString(sum[:]), Tar: archive}, nil
}

func pack(tree wrappers.Files) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	packed := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		for i, c := range name {
			if directory := name[:i+1]; c == '/' && !packed[directory] {
				packed[directory] = true
				if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: directory, Mode: 0o755}); err != nil {
					return nil, err
				}
			}
		}
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(tree[name]))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(tree[name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return archive.Bytes(), nil
}
