package assets

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// GVisorVersion is what the pinned runsc calls itself. gVisor restores only
// checkpoints with the same stamp, so change it whenever the pins change.
const GVisorVersion = "cubby-20261203"

const (
	gvisorModule    = "gvisor.dev/gvisor"
	gvisorToolchain = "GOTOOLCHAIN=go1.27.3"
	gvisorLDFlags   = "-s -w -X " + gvisorModule + "/runsc/version.version=" + GVisorVersion
	gvisorCFlags    = "-Os -ffreestanding -fno-stack-protector -static -nostdlib -nostartfiles -no-pie"
)

// The suffix keeps the pins from being a module, which could not be embedded.
var (
	//go:embed gvisor-pins/go.mod.txt
	gvisorGoMod string
	//go:embed gvisor-pins/go.sum.txt
	gvisorGoSum string
)

// gvisorImports tells `go mod vendor` which packages to copy.
const gvisorImports = `package imports

import (
	_ "gvisor.dev/gvisor/runsc"
	_ "gvisor.dev/gvisor/runsc/cmd/sentry"
)
`

// gvisorPrograms pairs a path in the asset with its source in the module.
var gvisorPrograms = []struct{ path, source string }{
	{"gvisor-bin/gvisor-sentry-prewarmer", "runsc/prewarmer/prewarmer.c"},
	{"gvisor-bin/gvisor-proc-umounter", "runsc/procumounter/procumounter.c"},
	{"gvisor-bin/runsc-fd-parking", "runsc/fdparking/fdparking.c"},
	{"runsc", "runsc"},
	{"gvisor-bin/gvisor_sentry", "runsc/cmd/sentry"},
}

// GVisor is the recipe for the pinned gVisor: runsc, and beside it gvisor-bin/
// with the programs that runsc starts.
func GVisor() Recipe {
	inputs := []string{runtime.GOARCH, gvisorGoMod, gvisorGoSum, gvisorToolchain, gvisorLDFlags, gvisorCFlags}
	for _, fix := range gvisorFixes {
		inputs = append(inputs, fix.file, fix.before, fix.insert)
	}
	for _, program := range gvisorPrograms {
		inputs = append(inputs, program.path, program.source)
	}
	return Recipe{Kind: "gvisor", Key: Key(inputs...), Title: "gVisor", Needs: []Tool{Go, GCC}, Build: buildGVisor}
}

func buildGVisor(ctx context.Context, b *Build) error {
	for name, content := range map[string]string{"go.mod": gvisorGoMod, "go.sum": gvisorGoSum, "imports.go": gvisorImports} {
		if err := os.WriteFile(filepath.Join(b.Scratch, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	if err := os.Mkdir(filepath.Join(b.Dir, "gvisor-bin"), 0o755); err != nil {
		return err
	}
	env := []string{gvisorToolchain}

	b.Step("downloading the source and its Go toolchain")
	if err := b.Go(ctx, b.Scratch, env, "mod", "vendor"); err != nil {
		return err
	}
	// The C programs are in no package, so they are not vendored.
	moduleDir, err := b.Output(ctx, goCommand(b.Scratch, env, "list", "-mod=mod", "-m", "-f", "{{.Dir}}", gvisorModule))
	if err != nil {
		return err
	}
	for _, fix := range gvisorFixes {
		if err := fix.apply(filepath.Join(b.Scratch, "vendor", gvisorModule)); err != nil {
			return err
		}
	}

	b.Step("compiling, which takes about 3 minutes of CPU time")
	for _, program := range gvisorPrograms {
		out := filepath.Join(b.Dir, program.path)
		cmd := goCommand(b.Scratch, env, "build", "-trimpath", "-ldflags", gvisorLDFlags, "-o", out, gvisorModule+"/"+program.source)
		if filepath.Ext(program.source) == ".c" {
			cmd = exec.Command("gcc", append(strings.Fields(gvisorCFlags), "-o", out, filepath.Join(moduleDir, program.source))...)
		}
		if err := b.Run(ctx, cmd); err != nil {
			return err
		}
	}
	return nil
}
