package session

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/image"
	"github.com/cubby/cubby/internal/store"
)

const (
	maxCodeBytes     = 1 << 20
	maxInputsBytes   = 16 << 20
	maxMetadataBytes = 16 << 10
	maxEnvBytes      = 64 << 10
	oneShotTimeout   = 10 * time.Second
)

var (
	namePattern    = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$`)
	envNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	errBadCursor   = invalid("cursor: this is not a value of next from an earlier page; leave it out to start again")
)

func invalid(format string, args ...any) error {
	return api.Errorf(api.InvalidRequest, format, args...)
}

// settle checks a session's options and fills in the defaults.
func (m *Manager) settle(options api.SessionOptions) (store.Settings, error) {
	images := image.Names()
	settings := store.Settings{
		Image: api.Image{Name: cmp.Or(options.Image, images[0])}, Limits: defaultLimits(m.Config()),
		Env: options.Env, Metadata: options.Metadata, Ephemeral: options.Ephemeral,
	}
	if string(settings.Metadata) == "null" {
		settings.Metadata = nil
	}
	switch name := options.Name; {
	case name != "" && !namePattern.MatchString(name):
		return settings, invalid("name: use up to 128 letters, digits, dots, dashes and underscores, and start with no dot or dash")
	case api.IsSessionID(name):
		return settings, invalid("name: names that start with %s look like ids; choose another", api.SessionIDPrefix)
	case !slices.Contains(images, settings.Image.Name):
		return settings, invalid("image: there is no image %.100q; choose %s", options.Image, strings.Join(images, " or "))
	case len(settings.Metadata) > maxMetadataBytes:
		return settings, api.Errorf(api.TooLarge, "metadata: it is over the limit of 16 KiB; put large data in a file")
	case len(settings.Metadata) > 0 && settings.Metadata[0] != '{':
		return settings, invalid(`metadata: it must be an object, such as {"user": "ada"}`)
	}
	if l, into := options.Limits, &settings.Limits; l != nil {
		if err := cmp.Or(
			override("limits.cpus", &into.CPUs, l.CPUs, config.MinCPUs, config.MaxCPUs),
			override("limits.memory_bytes", &into.MemoryBytes, l.MemoryBytes, config.MinMemoryBytes, config.MaxMemoryBytes),
			override("limits.disk_bytes", &into.DiskBytes, l.DiskBytes, config.MinDiskBytes, config.MaxDiskBytes),
			override("limits.processes", &into.Processes, l.Processes, config.MinProcesses, config.MaxProcesses),
		); err != nil {
			return settings, err
		}
	}
	return settings, checkEnv(options.Env)
}

func override[T int | int64 | float64](field string, value, asked *T, lowest, highest T) error {
	if asked == nil {
		return nil
	}
	if *asked < lowest || *asked > highest {
		return invalid("%s: %v is out of range; give a number from %v to %v", field, *asked, lowest, highest)
	}
	*value = *asked
	return nil
}

func checkEnv(env map[string]string) error {
	size := 0
	for name, value := range env {
		if !envNamePattern.MatchString(name) {
			return invalid("env: %.100q is not a variable's name; use letters, digits and underscores, and start with no digit", name)
		}
		if strings.ContainsRune(value, 0) {
			return invalid("env.%s: a variable cannot hold a NUL character; encode it, or use a file", name)
		}
		size += len(name) + len(value)
	}
	if size > maxEnvBytes {
		return api.Errorf(api.TooLarge, "env: it is over the limit of 64 KiB; put large data in a file")
	}
	return nil
}

// plan is a request that has been checked.
type plan struct {
	api.Request
	timeout     time.Duration
	outputBytes int64
	contract    *contract // nil unless output was asked for
}

func (m *Manager) plan(request api.Request, defaultTimeout time.Duration) (plan, error) {
	p := plan{Request: request, outputBytes: m.Config().Limits.OutputBytes}
	ms := defaultTimeout.Milliseconds()
	if err := override("timeout_ms", &ms, request.TimeoutMS, config.MinTimeout.Milliseconds(), config.MaxTimeout.Milliseconds()); err != nil {
		return p, err
	}
	p.timeout = time.Duration(ms) * time.Millisecond
	wantsOutput := len(request.OutputSchema) > 0 && string(request.OutputSchema) != "null"
	switch language := cmp.Or(request.Language, api.Python); {
	case language == "javascript" || language == "typescript":
		return p, invalid("language: %s is not available in this release; use python or bash", language)
	case language != api.Python && language != api.Bash:
		return p, invalid("language: there is no language %.100q; use python or bash", language)
	case len(request.Code) > maxCodeBytes:
		return p, api.Errorf(api.TooLarge, "code: it is over the limit of 1 MiB; send data as inputs, or upload it as a file")
	case len(request.Inputs) > maxInputsBytes:
		return p, api.Errorf(api.TooLarge, "inputs: it is over the limit of 16 MiB; upload the data as a file")
	case language == api.Bash && strings.ContainsRune(request.Code, 0):
		return p, invalid("code: bash cannot run text with a NUL character; upload binary data as a file")
	case language == api.Bash && wantsOutput:
		return p, invalid("output_schema: bash has no last expression; leave it out, or use python")
	case !wantsOutput:
		return p, nil
	}
	var err error
	p.contract, err = compileContract(request.OutputSchema)
	return p, err
}
