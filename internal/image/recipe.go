package image

import (
	"context"
	"embed"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cubby/cubby/internal/assets"
)

// recipeRevision stands for this package's Go code in the recipe's key. Raise
// it when a change there alters what images hold.
const recipeRevision = "1"

//go:embed packages/*.debian packages/*.lock scripts
var embedded embed.FS

// source returns an embedded file, or "" if there is none by that name.
func source(name string) string {
	data, _ := embedded.ReadFile(name)
	return string(data)
}

// debianPackages returns the words, outside comments, of the named lists.
func debianPackages(lists ...string) []string {
	var names []string
	for _, list := range lists {
		for line := range strings.Lines(source("packages/" + list + ".debian")) {
			line, _, _ = strings.Cut(line, "#")
			names = append(names, strings.Fields(line)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// extraPackages are the image's Debian packages beyond the base system.
func (d definition) extraPackages() []string { return debianPackages("slim", d.name) }

// buildFile is a file that a build starts with.
type buildFile struct{ name, content string }

func (d definition) buildFiles() []buildFile {
	return []buildFile{
		{"fetch-debs.sh", source("scripts/fetch-debs.sh")},
		{"assemble.sh", source("scripts/assemble.sh")},
		{"install.sh", source("scripts/install.sh")},
		{"finish.sh", source("scripts/finish-" + d.name + ".sh")},
		{"requirements.txt", source("packages/" + d.name + ".lock")},
	}
}

// recipe builds the image inside the given gVisor. Which one that is makes no
// difference to the result, so it is not in the key.
func (d definition) recipe(gvisor assets.Asset) assets.Recipe {
	inputs := []string{recipeRevision, runtime.GOARCH, debianSuite, d.name}
	inputs = slices.Concat(inputs, debianPackages("builder"), debianPackages("base"), d.extraPackages())
	for _, file := range d.buildFiles() {
		inputs = append(inputs, file.content)
	}
	return assets.Recipe{
		Kind:  assetKind,
		Key:   assets.Key(inputs...),
		Title: "the " + d.name + " image",
		Needs: hostTools,
		Build: func(ctx context.Context, b *assets.Build) error {
			w := &workshop{
				Build:    b,
				image:    d,
				builder:  filepath.Join(b.Scratch, "builder"),
				supplies: filepath.Join(b.Scratch, "supplies"),
			}
			return w.build(ctx, gvisor)
		},
	}
}

// workshop is one build of an image.
type workshop struct {
	*assets.Build
	image    definition
	builder  string // a root file system with the packages of builder.debian
	supplies string // scripts and downloads; /build inside gVisor
}

func (w *workshop) build(ctx context.Context, gvisor assets.Asset) error {
	if err := os.Mkdir(w.supplies, 0o700); err != nil {
		return err
	}
	for _, file := range w.image.buildFiles() {
		if err := os.WriteFile(filepath.Join(w.supplies, file.name), []byte(file.content), 0o600); err != nil {
			return err
		}
	}
	if err := w.fetchDebian(ctx); err != nil {
		return err
	}
	if err := w.fetchWheels(ctx); err != nil {
		return err
	}
	manifest, err := describe(w.image.name, w.supplies)
	if err != nil {
		return err
	}
	if err := errors.Join(manifest.write(w.supplies), manifest.write(w.Dir)); err != nil {
		return err
	}
	return w.assemble(ctx, gvisor)
}
