package image

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cubby/cubby/internal/assets"
)

func emptyStore(t *testing.T) *assets.Store {
	t.Helper()
	store, err := assets.Open(filepath.Join(t.TempDir(), "assets"), nil)
	must(t, err)
	return store
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("want %q in the error, got: %v", part, err)
		}
	}
}

func TestUnknownImageIsRefused(t *testing.T) {
	_, err := Ensure(t.Context(), emptyStore(t), "../big")
	wantError(t, err, `no image "../big"`, "data or slim")
}

func TestEveryMissingToolIsNamedBeforeAnythingIsBuilt(t *testing.T) {
	built := open(t, "slim")
	t.Setenv("PATH", t.TempDir())
	store := emptyStore(t)
	_, err := Ensure(t.Context(), store, "slim")
	wantError(t, err, "go (", "gcc (", "apt-get (", "dpkg-deb (", "perl (", "To fix that")
	if _, err := os.Stat(store.Dir()); err == nil {
		t.Error("a build was started")
	}
	if err := Check(sharedStore(t), built.Name); err != nil {
		t.Errorf("a built image needs no tools, but: %v", err)
	}
}

func TestLocksPinEverythingAskedFor(t *testing.T) {
	for _, name := range Names() {
		wanted, err := os.ReadFile("packages/" + name + ".in")
		must(t, err)
		locked := findPairs(`(?m)^(\S+)==(\S+) \\\n +--hash=sha256:`, source("packages/"+name+".lock"))
		for requirement := range findPairs(`(?m)^(\w[\w-]*)(.*)`, string(wanted)) {
			if locked[requirement] == "" {
				t.Errorf("%s.lock lacks %s: see docs/images.md", name, requirement)
			}
		}
	}
}

func TestAptUsesTheHostsProxyAndTheNamedMirror(t *testing.T) {
	var asked atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.URL.String())
		http.NotFound(w, r)
	}))
	defer proxy.Close()
	mirror := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("apt went around its proxy")
	}))
	defer mirror.Close()

	// Only this host is proxied: mmdebstrap may have to come from the real mirror.
	config := filepath.Join(t.TempDir(), "apt.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "Acquire::http::Proxy::127.0.0.1 %q;\n", proxy.URL), 0o644))
	t.Setenv("APT_CONFIG", config)
	t.Setenv("no_proxy", "")
	t.Setenv(mirrorVariable, mirror.URL+"/debian")

	_, err := emptyStore(t).Ensure(t.Context(), definition{name: "slim"}.recipe(assets.Asset{}))
	wantError(t, err, "download Debian packages", "404", mirrorVariable)
	if url := fmt.Sprint(asked.Load()); !strings.HasPrefix(url, mirror.URL+"/debian/dists/bookworm/") {
		t.Errorf("the proxy was asked for %s", url)
	}
}

func TestMirrorVariable(t *testing.T) {
	got, err := sourcesFor([]string{"file:/srv/debian", "https://b.example/security"})
	want := []string{"deb copy:/srv/debian bookworm main", "deb https://b.example/security bookworm-security main"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	_, err = sourcesFor([]string{"a.example"})
	wantError(t, err, mirrorVariable, "URL")
}

func TestOnlyDebianMirrorsAreTakenFromTheHost(t *testing.T) {
	const vendor = "https://vendor.example/ bookworm main\nhttps://flat.example/ ./ $(COMPONENT)\n"
	for targets, want := range map[string][]string{
		vendor + "http://u.example/ noble-updates main\nhttp://u.example/ noble-security main\n": nil,
		vendor + "http://s.example/ trixie-security main\nhttp://d.example/ trixie main\nhttp://d.example/ trixie-updates main\n": {
			"deb http://d.example/ bookworm main",
			"deb http://d.example/ bookworm-updates main",
			"deb http://s.example/ bookworm-security main",
		},
	} {
		if got := hostSources(targets); !slices.Equal(got, want) {
			t.Errorf("from\n%sgot %q, want %q", targets, got, want)
		}
	}
}
