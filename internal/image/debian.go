package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cubby/cubby/internal/assets"
)

const debianSuite = "bookworm"

const debianHostsOnly = "images are built with apt: run `cubby setup` on Debian or Ubuntu, and copy its CUBBY_ASSETS directory here"

// hostTools are what fetchDebian runs.
var hostTools = []assets.Tool{
	{Command: "apt-get", Otherwise: debianHostsOnly},
	{Command: "dpkg-deb", Otherwise: debianHostsOnly},
	{
		Command:   "perl",
		Packages:  map[string]string{"apt-get": "perl"},
		Otherwise: debianHostsOnly,
		Flaw: func() string {
			if exec.Command("perl", "-MPod::Usage", "-MMath::BigInt", "-e1").Run() != nil {
				return "its standard modules are missing"
			}
			return ""
		},
	},
}

// fetchDebian unpacks the builder and downloads the image's Debian packages.
// Nothing from those packages is run.
func (w *workshop) fetchDebian(ctx context.Context) error {
	w.Step("downloading Debian packages")
	apt := &hostApt{Build: w.Build}
	mmdebstrap, err := apt.file(ctx, "mmdebstrap", "/usr/bin/mmdebstrap")
	if err != nil {
		return err
	}
	keyring, err := apt.file(ctx, "debian-archive-keyring", "/usr/share/keyrings/debian-archive-keyring.gpg")
	if err != nil {
		return err
	}
	settings, err := apt.writeSettings(ctx)
	if err != nil {
		return err
	}
	mirrors, err := apt.debianMirrors(ctx)
	if err != nil {
		return err
	}

	cmd := exec.Command("perl", mmdebstrap, "--variant=extract", "--mode=chrootless", "--format=directory",
		"--verbose", "--skip=check/chrootless", "--skip=check/signed-by", "--skip=cleanup",
		"--keyring="+keyring, "--aptopt="+settings,
		"--include="+strings.Join(debianPackages("builder"), ","),
		`--extract-hook=sh "$BUILD_DIR/fetch-debs.sh" "$1"`,
		debianSuite, w.builder)
	if len(mirrors) > 0 {
		// Not as arguments, where other users could read a password in them.
		cmd.Args = append(cmd.Args, "-")
		cmd.Stdin = strings.NewReader(strings.Join(mirrors, "\n") + "\n")
	}
	cmd.Env = append(os.Environ(),
		"LC_ALL=C",
		"BUILD_DIR="+w.supplies,
		"BASE_PACKAGES="+strings.Join(debianPackages("base"), " "),
		"EXTRA_PACKAGES="+strings.Join(w.image.extraPackages(), " "),
	)
	cmd.Args[0] = filepath.Base(mmdebstrap) // names the failure
	if err := w.Run(ctx, cmd); err != nil {
		return fmt.Errorf("download Debian packages: %w\ncheck the network and apt's proxy settings, or set %s to a mirror that has %s",
			err, mirrorVariable, debianSuite)
	}
	return nil
}
