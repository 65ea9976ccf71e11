// Package image builds the root file systems that sandboxes run in.
//
// The host only downloads: Debian packages with apt, wheels with pip. The image
// is put together from those files inside gVisor, with no network. That needs
// no privileges, and none of the host's settings can end up in the result.
package image

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cubby/cubby/internal/assets"
	"github.com/cubby/cubby/internal/gvisor"
)

const assetKind = "images"

// The files of an image's asset.
const (
	rootFSName   = "rootfs.erofs"
	manifestName = "manifest.json"
)

// Image is a built root file system.
type Image struct {
	Name     string
	Digest   string   // "sha256:<hex>"
	RootFS   string   // path of the EROFS file
	Manifest string   // path of the JSON list of its packages
	Preload  []string // the Python modules that a template imports
}

// definition is a built-in image. Its packages are listed under packages/.
type definition struct {
	name    string
	preload []string
}

var definitions = []definition{
	{name: "data", preload: []string{"numpy", "pandas", "matplotlib.pyplot"}},
	{name: "slim"},
}

// Names lists the built-in images, the default first.
func Names() []string {
	var names []string
	for _, d := range definitions {
		names = append(names, d.name)
	}
	return names
}

// Find returns the image if it is already built.
func Find(store *assets.Store, name string) (Image, bool) {
	d, err := lookUp(name)
	if err != nil {
		return Image{}, false
	}
	asset, ok := store.Find(d.recipe(assets.Asset{}))
	if !ok {
		return Image{}, false
	}
	return d.image(asset), true
}

// ByDigest returns the root file system of an image that may no longer be current.
func ByDigest(store *assets.Store, digest string) (rootFS string, ok bool) {
	asset, ok := store.ByDigest(assetKind, digest)
	return filepath.Join(asset.Dir, rootFSName), ok
}

// Check says what this host lacks for Ensure to succeed, and how to get it.
func Check(store *assets.Store, name string) error {
	d, err := lookUp(name)
	if err != nil {
		return err
	}
	recipe := d.recipe(assets.Asset{})
	if _, built := store.Find(recipe); built {
		return nil
	}
	return errors.Join(store.Check(assets.GVisor(), recipe), gvisor.CheckNamespaces())
}

// Ensure returns the image, building it and gVisor first if need be.
func Ensure(ctx context.Context, store *assets.Store, name string) (Image, error) {
	if image, ok := Find(store, name); ok {
		return image, nil
	}
	d, err := lookUp(name)
	if err != nil {
		return Image{}, err
	}
	if err := Check(store, name); err != nil {
		return Image{}, err
	}
	runsc, err := store.Ensure(ctx, assets.GVisor())
	if err != nil {
		return Image{}, err
	}
	asset, err := store.Ensure(ctx, d.recipe(runsc))
	if err != nil {
		return Image{}, err
	}
	return d.image(asset), nil
}

func lookUp(name string) (definition, error) {
	for _, d := range definitions {
		if d.name == name {
			return d, nil
		}
	}
	return definition{}, fmt.Errorf("there is no image %q: choose %s", name, strings.Join(Names(), " or "))
}

func (d definition) image(asset assets.Asset) Image {
	return Image{
		Name:     d.name,
		Digest:   asset.Digest,
		RootFS:   filepath.Join(asset.Dir, rootFSName),
		Manifest: filepath.Join(asset.Dir, manifestName),
		Preload:  slices.Clone(d.preload),
	}
}
