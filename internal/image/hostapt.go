package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cubby/cubby/internal/assets"
)

// mirrorVariable names Debian archives to use in place of the host's.
const mirrorVariable = "CUBBY_DEBIAN_MIRROR"

// hostApt reads the host's apt settings and borrows its packages. It changes
// nothing outside the build's scratch directory.
type hostApt struct {
	*assets.Build
	privateLists []string // options, once the host's package lists have failed us
}

// file returns path if the host has it, and otherwise a private copy of it out
// of the named package.
func (a *hostApt) file(ctx context.Context, pkg, path string) (string, error) {
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	dir := filepath.Join(a.Scratch, "borrowed", pkg)
	if err := a.unpack(ctx, pkg, dir); err != nil {
		return "", fmt.Errorf("download %s: %w\ncheck the network, or install it: sudo apt-get install -y %[1]s", pkg, err)
	}
	return filepath.Join(dir, path), nil
}

func (a *hostApt) unpack(ctx context.Context, pkg, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	download := func() error {
		cmd := a.aptGet("download", pkg)
		cmd.Dir = dir
		return a.Run(ctx, cmd)
	}
	if err := download(); err != nil {
		// The host's lists are empty in a fresh container, and often stale.
		if err := a.updatePrivately(ctx); err != nil {
			return err
		}
		if err := download(); err != nil {
			return err
		}
	}
	deb, err := findOne(dir, "*.deb")
	if err != nil {
		return err
	}
	return a.Run(ctx, exec.Command("dpkg-deb", "--extract", deb, dir))
}

func (a *hostApt) updatePrivately(ctx context.Context) error {
	lists := filepath.Join(a.Scratch, "lists")
	if err := os.MkdirAll(filepath.Join(lists, "partial"), 0o700); err != nil {
		return err
	}
	// The host's hooks would update its own caches.
	config := filepath.Join(a.Scratch, "no-hooks.conf")
	noHooks := "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
	if err := os.WriteFile(config, []byte(noHooks), 0o600); err != nil {
		return err
	}
	a.privateLists = []string{"-c", config, "-o", "Dir::State::Lists=" + lists}
	// One broken source fails the update, though the others may have the package.
	_ = a.Run(ctx, a.aptGet("update"))
	return ctx.Err()
}

func (a *hostApt) aptGet(args ...string) *exec.Cmd {
	// Scratch is closed to the _apt user, and the host's caches are not ours.
	options := []string{"-o", "APT::Sandbox::User=root", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="}
	return exec.Command("apt-get", slices.Concat(options, a.privateLists, args)...)
}

// writeSettings saves how the host's apt reaches the network (proxies,
// certificates, passwords) as a configuration file, and returns its path.
func (a *hostApt) writeSettings(ctx context.Context) (string, error) {
	acquire, err := a.Output(ctx, exec.Command("apt-config", "dump", "--no-empty", "Acquire"))
	if err != nil {
		return "", err
	}
	settings := []string{`APT::Sandbox::User "root";`, `Acquire::Retries "3";`}
	for line := range strings.SplitSeq(acquire, "\n") {
		// These only add indexes to download, such as translations and icons.
		if !strings.HasPrefix(line, "Acquire::IndexTargets") && !strings.HasPrefix(line, "Acquire::Languages") {
			settings = append(settings, line)
		}
	}
	for _, option := range []string{"Dir::Etc::netrc/f", "Dir::Etc::netrcparts/d"} {
		assignment, err := a.Output(ctx, exec.Command("apt-config", "shell", "path", option))
		if err != nil {
			return "", err
		}
		name, _, _ := strings.Cut(option, "/")
		settings = append(settings, fmt.Sprintf("%s %q;", name, strings.Trim(strings.TrimPrefix(assignment, "path="), "'")))
	}
	path := filepath.Join(a.Scratch, "apt.conf")
	return path, os.WriteFile(path, []byte(strings.Join(settings, "\n")+"\n"), 0o600)
}

// debianMirrors returns sources.list lines for the mirrors that the user named
// or that the host itself uses. With none, mmdebstrap takes Debian's own.
func (a *hostApt) debianMirrors(ctx context.Context) ([]string, error) {
	if mirrors := strings.Fields(os.Getenv(mirrorVariable)); len(mirrors) > 0 {
		return sourcesFor(mirrors)
	}
	// Without release information, apt needs no package lists to answer.
	targets, err := a.Output(ctx, a.aptGet("indextargets", "--no-release-info",
		"--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Identifier: Packages"))
	return hostSources(targets), err
}

// sourcesFor takes the URL of a main archive and, optionally, a security one.
func sourcesFor(mirrors []string) ([]string, error) {
	if len(mirrors) > 2 || slices.ContainsFunc(mirrors, func(m string) bool { return !strings.Contains(m, ":/") }) {
		return nil, fmt.Errorf("%s must hold the URL of a Debian archive, optionally followed by a space and the URL of a security archive", mirrorVariable)
	}
	sources := []string{sourceLine(mirrors[0], debianSuite)}
	if len(mirrors) == 2 {
		sources = append(sources, sourceLine(mirrors[1], debianSuite+"-security"))
	}
	return sources, nil
}

// debianReleases are those whose mirrors can be expected to carry debianSuite.
var debianReleases = []string{"bullseye", debianSuite, "trixie", "forky"}

// hostSources picks Debian's archives from lines of "URL release component".
// Other vendors also publish for a release called bookworm, but only Debian's
// mirrors have its -updates and -security beside it.
func hostSources(targets string) []string {
	var main, security []string
	for line := range strings.Lines(targets) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[2] != "main" {
			continue
		}
		release, pocket, _ := strings.Cut(fields[1], "-")
		if !slices.Contains(debianReleases, release) {
			continue
		}
		switch pocket {
		case "updates":
			main = []string{sourceLine(fields[0], debianSuite), sourceLine(fields[0], debianSuite+"-updates")}
		case "security":
			security = []string{sourceLine(fields[0], debianSuite+"-security")}
		}
	}
	if main == nil {
		return nil
	}
	return append(main, security...)
}

func sourceLine(url, suite string) string {
	// With file:, apt would leave the packages where they are.
	if path, ok := strings.CutPrefix(url, "file:"); ok {
		url = "copy:" + path
	}
	return "deb " + url + " " + suite + " main"
}
