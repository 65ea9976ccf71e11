// Package config reads Cubby's configuration file and desktop clients' MCP files.
package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"
)

// The valid range of each limit, both ends included.
const (
	MinCPUs        = 0.1
	MaxCPUs        = 256
	MinMemoryBytes = 128 << 20
	MaxMemoryBytes = 1 << 40
	MinDiskBytes   = 16 << 20
	MaxDiskBytes   = 16 << 40
	MinProcesses   = 16
	MaxProcesses   = 4096
	MinTimeout     = time.Millisecond
	MaxTimeout     = 24 * time.Hour
	MinOutputBytes = 1 << 10
	MaxOutputBytes = 16 << 20
	MinPoolSize    = 0
	MaxPoolSize    = 256
)

// Config holds the effective settings: defaults applied, variables expanded
// and paths absolute.
type Config struct {
	MCPServers map[string]MCPServer
	// Modules is the directory of hand-written Python, or "" for none.
	Modules string
	Limits  Limits
	Pool    Pool
}

// MCPServer says how to reach one server. Exactly one of Command and URL is set.
type MCPServer struct {
	Command string
	Args    []string
	Env     map[string]string
	Cwd     string

	URL     string
	Headers map[string]string

	// Substituted holds the values that ${VAR} brought into this entry, so
	// that they can be kept out of messages wherever they ended up.
	Substituted []string
}

// Limits are a sandbox's limits where a request names none.
type Limits struct {
	CPUs        float64
	MemoryBytes int64
	DiskBytes   int64
	Processes   int
	Timeout     time.Duration
	OutputBytes int64
}

// Pool describes the sandboxes that are kept ready.
type Pool struct{ Size int }

// Default returns the settings that apply when there is no file.
func Default() *Config {
	return &Config{
		MCPServers: map[string]MCPServer{},
		Limits: Limits{
			CPUs:        1,
			MemoryBytes: 5 << 30,
			DiskBytes:   5 << 30,
			Processes:   256,
			Timeout:     90 * time.Second,
			OutputBytes: 64 << 10,
		},
		Pool: Pool{Size: 2},
	}
}

// Load reads Cubby's file at configPath and adds the servers of the desktop
// client's file at mcpPath. Either path may be empty.
func Load(configPath, mcpPath string) (*Config, error) {
	cfg := Default()
	if configPath != "" {
		f, err := open(configPath, false)
		if err != nil {
			return nil, err
		}
		if err := f.readSettings(cfg); err != nil {
			return nil, err
		}
	}
	if mcpPath != "" {
		f, err := open(mcpPath, true)
		if err != nil {
			return nil, err
		}
		if err := f.readDesktopServers(cfg); err != nil {
			return nil, err
		}
	}
	return cfg, nil
}

// Digest is a one-way hash that changes whenever the effective settings do.
func (c *Config) Digest() string {
	// fmt prints maps in key order, and %q keeps neighbouring values apart.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %v %v", c.MCPServers, c.Modules, c.Limits, c.Pool))
	return hex.EncodeToString(sum[:])
}
