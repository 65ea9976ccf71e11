package image

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cubby/cubby/internal/assets"
)

// Manifest is the content of an image's manifest.json.
type Manifest struct {
	Name         string    `json:"name"`
	Architecture string    `json:"architecture"`
	DebianSuite  string    `json:"debian_suite"`
	Debian       []Package `json:"debian"`
	Python       []Package `json:"python"`
}

// Package is an installed package.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	SHA256  string `json:"sha256"` // of the .deb or wheel
}

// describe lists the downloads under supplies, all of which get installed.
func describe(name, supplies string) (Manifest, error) {
	m := Manifest{Name: name, Architecture: runtime.GOARCH, DebianSuite: debianSuite}
	var err error
	if m.Debian, err = listPackages(supplies, "_", "base", "extra"); err != nil {
		return Manifest{}, err
	}
	m.Python, err = listPackages(supplies, "-", "wheels")
	return m, err
}

// listPackages describes files whose names start with a package's name and its
// version, each followed by separator.
func listPackages(supplies, separator string, dirs ...string) ([]Package, error) {
	var packages []Package
	for _, dir := range dirs {
		entries, err := os.ReadDir(filepath.Join(supplies, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			// apt writes the colon in a version as %3a.
			file, err := url.PathUnescape(entry.Name())
			fields := strings.Split(file, separator)
			if err != nil || len(fields) < 3 {
				return nil, fmt.Errorf("the download %s is not named like a package", entry.Name())
			}
			sum, err := assets.HashFile(filepath.Join(supplies, dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			// A wheel's file name has underscores for the dashes in its package's.
			name := strings.ToLower(strings.ReplaceAll(fields[0], "_", "-"))
			packages = append(packages, Package{Name: name, Version: fields[1], SHA256: sum})
		}
	}
	slices.SortFunc(packages, func(a, b Package) int { return strings.Compare(a.Name, b.Name) })
	return packages, nil
}

func (m Manifest) write(dir string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestName), append(data, '\n'), 0o644)
}
