package config

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// readSettings reads Cubby's own file.
func (f *file) readSettings(cfg *Config) error {
	return f.read(field{value: f.root}, readers{
		"mcpServers": func(fld field) error { return f.readServers(fld, cfg) },
		"modules":    func(fld field) error { return f.readModules(fld, cfg) },
		"limits":     func(fld field) error { return f.readLimits(fld, &cfg.Limits) },
		"pool": func(fld field) error {
			return f.read(fld, readers{"size": count.reader(f, &cfg.Pool.Size, MinPoolSize, MaxPoolSize)})
		},
		"sessions": f.unavailable,
		"policy":   f.unavailable,
		"network":  f.unavailable,
		"cluster":  f.unavailable,
	})
}

func (f *file) readModules(fld field, cfg *Config) error {
	path, _, err := f.text(fld)
	if err != nil || path == "" {
		return err
	}
	cfg.Modules = f.resolve(path)
	if info, err := os.Stat(cfg.Modules); err != nil || !info.IsDir() {
		return f.errorf(fld.value, "%s: %s is not a directory; create it or correct the path, which is relative to this file", fld.name, cfg.Modules)
	}
	return nil
}

func (f *file) readLimits(parent field, limits *Limits) error {
	return f.read(parent, readers{
		"cpus":      decimal.reader(f, &limits.CPUs, MinCPUs, MaxCPUs),
		"memory":    size.reader(f, &limits.MemoryBytes, MinMemoryBytes, MaxMemoryBytes),
		"disk":      size.reader(f, &limits.DiskBytes, MinDiskBytes, MaxDiskBytes),
		"processes": count.reader(f, &limits.Processes, MinProcesses, MaxProcesses),
		"timeout":   duration.reader(f, &limits.Timeout, MinTimeout, MaxTimeout),
		"output":    size.reader(f, &limits.OutputBytes, MinOutputBytes, MaxOutputBytes),
		"gpus":      f.unavailable,
	})
}

// A quantity is a kind of numeric setting.
type quantity[T cmp.Ordered] struct {
	description string
	parse       func(string) (T, error)
	format      func(T) string
}

var (
	count   = quantity[int]{"a whole number", strconv.Atoi, strconv.Itoa}
	decimal = quantity[float64]{
		"a number such as 0.5",
		func(s string) (float64, error) { return strconv.ParseFloat(s, 64) },
		humanize.Ftoa,
	}
	size = quantity[int64]{
		"a size such as 512MiB",
		parseSize,
		func(n int64) string { return strings.Replace(humanize.IBytes(uint64(n)), ".0", "", 1) },
	}
	duration = quantity[time.Duration]{
		"a time with its unit, such as 90s or 5m,",
		func(s string) (time.Duration, error) {
			return time.ParseDuration(strings.ToLower(strings.ReplaceAll(s, " ", "")))
		},
		func(d time.Duration) string { return strings.TrimSuffix(d.String(), "0m0s") },
	}
)

func parseSize(s string) (int64, error) {
	// The library drops commas, which would turn 1,5GiB into 15GiB.
	if strings.Contains(s, ",") {
		return 0, fmt.Errorf("ambiguous comma in %q", s)
	}
	n, err := humanize.ParseBytes(s)
	return int64(min(n, math.MaxInt64)), err
}

func (q quantity[T]) reader(f *file, into *T, low, high T) func(field) error {
	return func(fld field) error {
		text, _, err := f.text(fld)
		if err != nil {
			return err
		}
		value, err := q.parse(strings.TrimSpace(text))
		if inRange := value >= low && value <= high; err != nil || !inRange { // NaN is in no range
			return f.errorf(fld.value, "%s is %q; write %s from %s to %s",
				fld.name, fld.value.Value, q.description, q.format(low), q.format(high))
		}
		*into = value
		return nil
	}
}
