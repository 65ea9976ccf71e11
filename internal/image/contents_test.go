package image

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/cubby/cubby/internal/assets"
	"github.com/cubby/cubby/internal/testenv"
)

const sitePackages = "usr/local/lib/python3.11/dist-packages"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sharedStore(t *testing.T) *assets.Store {
	t.Helper()
	store, err := assets.Open(testenv.Assets(t), t.Output())
	must(t, err)
	return store
}

// opened is a built image with its file system open for reading.
type opened struct {
	Image
	fs.FS
}

func open(t *testing.T, name string) opened {
	t.Helper()
	image, err := Ensure(t.Context(), sharedStore(t), name)
	must(t, err)
	file, err := os.Open(image.RootFS)
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	root, err := erofs.Open(file)
	must(t, err)
	return opened{image, root}
}

func eachImage(t *testing.T, test func(*testing.T, opened)) {
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) { test(t, open(t, name)) })
	}
}

func (o opened) read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(o.FS, name)
	must(t, err)
	return string(data)
}

func (o opened) walk(t *testing.T, root string, visit func(name string, info fs.FileInfo)) {
	t.Helper()
	must(t, fs.WalkDir(o.FS, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			visit(name, info)
		}
		return err
	}))
}

func (o opened) hasCommand(name string) bool {
	return slices.ContainsFunc([]string{"usr/local/bin", "usr/bin", "bin"}, func(dir string) bool {
		info, err := fs.Stat(o.FS, path.Join(dir, name))
		return err == nil && info.Mode()&0o001 != 0
	})
}

func TestDirectoriesAreReadyForASandbox(t *testing.T) {
	eachImage(t, func(t *testing.T, image opened) {
		for dir, want := range map[string]struct {
			mode    fs.FileMode
			owner   uint32
			entries int
		}{
			"workspace":   {mode: 0o755, owner: 1000},
			"tmp":         {mode: 0o777 | fs.ModeSticky, entries: 1},
			"mnt/servers": {mode: 0o755},
			"opt/cubby":   {mode: 0o755},
			"run":         {mode: 0o755},
			"proc":        {mode: 0o755},
			"sys":         {mode: 0o755},
			"dev":         {mode: 0o755},
		} {
			entries, err := fs.ReadDir(image.FS, dir)
			must(t, err)
			info, err := fs.Stat(image.FS, dir)
			must(t, err)
			stat := info.Sys().(*erofs.Stat)
			if stat.Mode&(fs.ModePerm|fs.ModeSticky) != want.mode || stat.UID != want.owner || stat.GID != want.owner || len(entries) != want.entries {
				t.Errorf("/%s is %v, of %d:%d, and holds %v; want %+v", dir, info.Mode(), stat.UID, stat.GID, entries, want)
			}
		}
		if target, err := fs.ReadLink(image.FS, "home/user"); target != "/workspace" {
			t.Errorf("/home/user leads to %q (%v)", target, err)
		}
		if passwd := image.read(t, "etc/passwd"); !strings.Contains(passwd, "\nuser:x:1000:1000::/home/user:/bin/bash\n") {
			t.Errorf("/etc/passwd lacks the user:\n%s", passwd)
		}
	})
}

func TestCommands(t *testing.T) {
	everywhere := []string{"bash", "python", "python3", "pip", "ipython", "ps", "awk", "which"}
	inData := []string{"7z", "bc", "fd", "git", "pdftoppm", "rg", "sqlite3", "unrar", "unzip"}
	nowhere := []string{"cc", "gcc", "java", "apt-get", "mkfs.erofs"}
	eachImage(t, func(t *testing.T, image opened) {
		for _, name := range slices.Concat(everywhere, inData, nowhere) {
			want := slices.Contains(everywhere, name) || image.Name == "data" && slices.Contains(inData, name)
			if got := image.hasCommand(name); got != want {
				t.Errorf("has %s: %t, want %t", name, got, want)
			}
		}
		if script := image.read(t, "usr/local/bin/pip"); !strings.HasPrefix(script, "#!/usr/bin/python3\n") {
			t.Errorf("pip starts with %.40q", script)
		}
		if _, err := fs.Stat(image.FS, "usr/lib/python3.11/EXTERNALLY-MANAGED"); err == nil {
			t.Error("pip would refuse to install anything")
		}
	})
}

func TestFilesAreMappableAndNotSetuid(t *testing.T) {
	eachImage(t, func(t *testing.T, image opened) {
		image.walk(t, ".", func(name string, info fs.FileInfo) {
			if !info.Mode().IsRegular() {
				return
			}
			// The library's FileInfo.Mode leaves these bits out.
			if mode := info.Sys().(*erofs.Stat).Mode; mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
				t.Errorf("/%s has mode %v", name, mode)
			}
			const flatPlain = 0
			if layout := info.Sys().(*erofs.Stat).InodeLayout; layout != flatPlain {
				t.Fatalf("/%s has layout %d, which gVisor cannot map", name, layout)
			}
		})
	})
}

func TestModulesAreCompiled(t *testing.T) {
	eachImage(t, func(t *testing.T, image opened) {
		modules := 0
		for _, root := range []string{"usr/lib/python3.11", sitePackages} {
			image.walk(t, root, func(name string, _ fs.FileInfo) {
				module, isPython := strings.CutSuffix(path.Base(name), ".py")
				if !isPython || strings.Contains(name, "/tests/") {
					return
				}
				modules++
				const uncheckedHash = 1
				compiled := image.read(t, path.Join(path.Dir(name), "__pycache__", module+".cpython-311.pyc"))
				if flags := binary.LittleEndian.Uint32([]byte(compiled[4:8])); flags != uncheckedHash {
					t.Fatalf("/%s is compiled with flags %d", name, flags)
				}
			})
		}
		if modules < 1000 {
			t.Errorf("found only %d modules", modules)
		}
	})
}

func TestFontsAreInstalledAndCached(t *testing.T) {
	image := open(t, "data")
	lists, err := fs.Glob(image.FS, "var/cache/matplotlib/fontlist-*.json")
	if len(lists) != 1 {
		t.Fatalf("matplotlib's caches are %v (%v)", lists, err)
	}
	list := image.read(t, lists[0])
	for _, script := range []string{"Arabic", "Hebrew", "Devanagari", "Bengali", "Tamil", "Thai", "CJK JP"} {
		if !strings.Contains(list, `"Noto Sans `+script+`"`) {
			t.Errorf("matplotlib does not know Noto Sans %s", script)
		}
	}
	image.walk(t, "var/cache/matplotlib", func(name string, info fs.FileInfo) {
		if uid := info.Sys().(*erofs.Stat).UID; uid != 1000 {
			t.Errorf("/%s belongs to %d", name, uid)
		}
	})
	if caches, err := fs.Glob(image.FS, "var/cache/fontconfig/*.cache-*"); len(caches) == 0 {
		t.Errorf("fontconfig has no cache (%v)", err)
	}
}

func versions(packages []Package) map[string]string {
	byName := map[string]string{}
	for _, p := range packages {
		byName[p.Name] = p.Version
	}
	return byName
}

// findPairs maps the first group of each match to the second.
func findPairs(pattern, text string) map[string]string {
	pairs := map[string]string{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		pairs[match[1]] = match[2]
	}
	return pairs
}

func TestManifestMatchesTheLockAndWhatIsInstalled(t *testing.T) {
	eachImage(t, func(t *testing.T, image opened) {
		beside, err := os.ReadFile(image.Manifest)
		must(t, err)
		if image.read(t, "etc/cubby/manifest.json") != string(beside) {
			t.Error("the manifest in the image differs from the one beside it")
		}
		var manifest Manifest
		must(t, json.Unmarshal(beside, &manifest))

		lock := source("packages/" + image.Name + ".lock")
		distInfos, err := fs.Glob(image.FS, sitePackages+"/*.dist-info")
		must(t, err)
		installed := strings.ToLower(strings.ReplaceAll(strings.Join(distInfos, "\n"), "_", "-"))
		for what, pair := range map[string][2]map[string]string{
			"the lock":      {versions(manifest.Python), findPairs(`(?m)^(\S+)==(\S+)`, lock)},
			"dist-packages": {versions(manifest.Python), findPairs(`(?m)/([^/\n]+)-([^-\n]+)\.dist-info$`, installed)},
			"dpkg's status": {versions(manifest.Debian), findPairs(
				`(?m)^Package: (.+)\n(?:.+\n)*?Status: install ok installed\n(?:.+\n)*?Version: (.+)`, image.read(t, "var/lib/dpkg/status"))},
		} {
			if len(pair[0]) == 0 || !maps.Equal(pair[0], pair[1]) {
				t.Errorf("the manifest has\n%v\nbut %s has\n%v", pair[0], what, pair[1])
			}
		}
		for _, p := range manifest.Python {
			if len(p.SHA256) != 64 || !strings.Contains(lock, "--hash=sha256:"+p.SHA256) {
				t.Errorf("%s has the hash %q, which is not in the lock", p.Name, p.SHA256)
			}
		}
	})
}

func TestNothingOfTheHostIsLeft(t *testing.T) {
	storeDir := []byte(sharedStore(t).Dir())
	settings := regexp.MustCompile(`(^|/)(pip\.conf|\.netrc|auth\.conf.*|sources\.list.*|.*mmdebstrap.*|resolv\.conf|direct_url\.json)$|^build$|\.deb$`)
	eachImage(t, func(t *testing.T, image opened) {
		image.walk(t, ".", func(name string, info fs.FileInfo) {
			if settings.MatchString(name) {
				t.Errorf("the image has /%s", name)
			}
			if !info.Mode().IsRegular() || strings.HasPrefix(name, "usr/") {
				return
			}
			content := []byte(image.read(t, name))
			if bytes.Contains(content, storeDir) || bytes.Contains(content, []byte("Acquire::")) {
				t.Errorf("/%s tells of the host", name)
			}
		})
		if got := image.read(t, "etc/hostname") + image.read(t, "etc/hosts"); got != "cubby\n127.0.0.1\tlocalhost cubby\n::1\tlocalhost\n" {
			t.Errorf("the host's names are %q", got)
		}
		trusted := image.read(t, "etc/ssl/certs/ca-certificates.crt")
		image.walk(t, "usr/share/ca-certificates/mozilla", func(name string, info fs.FileInfo) {
			if info.Mode().IsRegular() {
				trusted = strings.Replace(trusted, image.read(t, name), "", 1)
			}
		})
		if strings.TrimSpace(trusted) != "" {
			t.Errorf("the image trusts certificates that are not Debian's:\n%s", trusted)
		}
	})
}
