package image

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// fetchWheels downloads the locked wheels. It runs the builder's Python as an
// ordinary program on the host, through the builder's own loader and libraries:
// pip then finds the user's settings as it always does, and picks wheels for
// the image's Python and glibc. Nothing from the wheels is run.
func (w *workshop) fetchWheels(ctx context.Context) error {
	w.Step("downloading Python packages")
	loader, err := findOne(w.builder, "lib/*-linux-gnu/ld-linux-*")
	if err != nil {
		return err
	}
	pip, err := findOne(w.builder, "usr/share/python-wheels/pip-*.whl")
	if err != nil {
		return err
	}
	libs := filepath.Dir(loader)
	usrLibs := filepath.Join(w.builder, "usr/lib", filepath.Base(libs))
	cmd := exec.Command(loader, "--library-path", libs+":"+usrLibs,
		filepath.Join(w.builder, "usr/bin/python3"), "-I", "-S", filepath.Join(pip, "pip"),
		"download", "--require-hashes", "--only-binary", ":all:", "--no-deps",
		"--no-input", "--disable-pip-version-check", "--progress-bar", "off",
		"--requirement", filepath.Join(w.supplies, "requirements.txt"),
		"--dest", filepath.Join(w.supplies, "wheels"))
	cmd.Env = append(os.Environ(), "PIP_REQUIRE_VIRTUALENV=false")
	if err := w.Run(ctx, cmd); err != nil {
		return fmt.Errorf("download Python packages: %w\ncheck the network and pip's settings, such as PIP_INDEX_URL and PIP_CERT", err)
	}
	return nil
}

// findOne returns the path of the only file under dir that matches pattern.
func findOne(dir, pattern string) (string, error) {
	matches, err := fs.Glob(os.DirFS(dir), pattern)
	if err != nil {
		return "", err
	}
	if len(matches) != 1 {
		return "", fmt.Errorf("%d files in %s match %s, where one should", len(matches), dir, pattern)
	}
	return filepath.Join(dir, matches[0]), nil
}
