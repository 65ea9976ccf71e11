package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// secret stands for a credential, which no error may show.
const secret = "hunter2hunter2"

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, configPath, mcpPath string) *Config {
	t.Helper()
	cfg, err := Load(configPath, mcpPath)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("\n got %v\nwant an error with %q and no credential", err, want)
	}
}

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestDefaults(t *testing.T) {
	want := &Config{
		MCPServers: map[string]MCPServer{},
		Limits:     Limits{CPUs: 1, MemoryBytes: 5 << 30, DiskBytes: 5 << 30, Processes: 256, Timeout: 90 * time.Second, OutputBytes: 64 << 10},
		Pool:       Pool{Size: 2},
	}
	equal(t, mustLoad(t, "", ""), want)
	for _, text := range []string{"", "# nothing yet\n", "---\n", "limits:\nmcpServers:\npolicy:\n"} {
		equal(t, mustLoad(t, save(t, t.TempDir(), "cubby.yaml", text), ""), want)
	}
}

const everyKey = `mcpServers:
  crm:
    command: python3
    args: [crm.py, --zip, 00420, 1.10]
    env:
      CITY: São Paulo
  wiki:
    url: https://wiki.example/mcp
    headers: {Authorization: Bearer abc}
modules: ./servers
limits:
  cpus: 0.5
  memory: 512MiB
  disk: 2GB
  processes: 64
  timeout: 5m
  output: 8KiB
pool: {size: 0}
`

func TestEveryKeyHoweverTheFileIsSaved(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, "servers/a.py", "")
	want := &Config{
		MCPServers: map[string]MCPServer{
			"crm":  {Command: "python3", Args: []string{"crm.py", "--zip", "00420", "1.10"}, Env: map[string]string{"CITY": "São Paulo"}, Cwd: dir},
			"wiki": {URL: "https://wiki.example/mcp", Headers: map[string]string{"Authorization": "Bearer abc"}},
		},
		Modules: filepath.Join(dir, "servers"),
		Limits:  Limits{CPUs: 0.5, MemoryBytes: 512 << 20, DiskBytes: 2e9, Processes: 64, Timeout: 5 * time.Minute, OutputBytes: 8 << 10},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(everyKey) }
	for name, text := range map[string]string{
		"plain":            everyKey,
		"BOM":              "\ufeff" + everyKey,
		"CRLF":             with("\n", "\r\n"),
		"CR":               with("\n", "\r"),
		"UTF-16":           utf16(t, with("\n", "\r\n")),
		"comments":         with("\n", "  # why\n\n"),
		"document markers": "---\n" + everyKey + "---\n",
		"no final newline": strings.TrimSpace(everyKey),
		"trailing commas":  with("1.10]", "1.10,]", "size: 0}", "size: 0,}"),
		"letter case":      with("mcpServers", "mcp_servers", "limits", "LIMITS", "url", "URL", "command", "Command"),
		"other spellings":  with("512MiB", "512 mib", "5m", "300 S", "64", `"64"`, "8KiB", "8192"),
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustLoad(t, save(t, dir, "cubby.yaml", text), ""), want) })
	}
}

func TestOwnFileAsJSON(t *testing.T) {
	path := save(t, t.TempDir(), "cubby.json", "{\n\t\"pool\": {\"size\": 7}, // more\n}")
	equal(t, mustLoad(t, path, "").Pool.Size, 7)
}

func TestBothEndsOfEachRange(t *testing.T) {
	for text, want := range map[string]Limits{
		"limits: {cpus: 0.1, memory: 128MiB, disk: 16MiB, processes: 16, timeout: 1ms, output: 1KiB}": {
			MinCPUs, MinMemoryBytes, MinDiskBytes, MinProcesses, MinTimeout, MinOutputBytes},
		"limits: {cpus: 256, memory: 1TiB, disk: 16TiB, processes: 4096, timeout: 24h, output: 16MiB}": {
			MaxCPUs, MaxMemoryBytes, MaxDiskBytes, MaxProcesses, MaxTimeout, MaxOutputBytes},
	} {
		equal(t, mustLoad(t, save(t, t.TempDir(), "cubby.yaml", text), "").Limits, want)
	}
}

func TestMistakesNameTheCauseAndTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"pool: {size: 1}\nlimit: {}":          `cubby.yaml:2: unknown key limit; did you mean "limits"?`,
		"limits:\r\n\r\n  memroy: 1GiB":       `cubby.yaml:3: unknown key limits.memroy; did you mean "memory"?`,
		"pool: {colour: red}":                 "unknown key pool.colour; the valid keys here are size",
		"pool: {size:3}":                      `put a space after the colon of "size"`,
		"pool: {}\nPool: {}":                  "cubby.yaml:2: duplicate key Pool (first on line 1)",
		"pool: 3":                             "pool must hold keys with values",
		"- pool":                              "the file must hold keys with values",
		"pool: {}\n---\nlimits: {}":           "a second YAML document",
		"pool:\n\tsize: 1":                    "not tabs",
		"pool: {size: [1]}":                   "pool.size must be a single value",
		"pool: {size: -1}":                    "write a whole number from 0 to 256",
		"limits: {cpus: NaN}":                 "from 0.1 to 256",
		"limits:\n  cpus: 1,5":                `limits.cpus is "1,5"; write a number such as 0.5`,
		"limits:\n  memory: 1,5GiB":           "write a size such as 512MiB from 128 MiB to 1 TiB",
		"limits: {memory: 512}":               "write a size such as 512MiB",
		"limits: {disk: 99999EiB}":            "from 16 MiB to 16 TiB",
		"limits: {timeout: 90}":               "write a time with its unit, such as 90s or 5m, from 1ms to 24h",
		"limits: {processes: 4097}":           "from 16 to 4096",
		"limits: {gpus: 1}":                   "limits.gpus is not available in this release",
		"policy: {default: deny}":             "policy is not available in this release",
		"modules: ./absent":                   "absent is not a directory; create it",
		"pool: {}\n# caf\xe9":                 "cubby.yaml:2: this is not UTF-8 text",
		strings.Repeat("[", 20_000):           "exceeded max depth",
		strings.Repeat("#", maxFileBytes+1):   "larger than the limit of 1 MiB",
		"limits: &a {<<: *a}":                 `"<<" is nested more than 4 deep`,
		"pool: &a {}\nlimits: {<<: [*a, *a]}": `"<<" takes one mapping`,
	} {
		_, err := Load(save(t, t.TempDir(), "cubby.yaml", text), "")
		wantError(t, err, want)
	}
	_, err := Load(filepath.Join(t.TempDir(), "absent.yaml"), "")
	wantError(t, err, "no such file or directory; give the path of a readable file")
	_, err = Load("", t.TempDir())
	wantError(t, err, "is a directory")
}

func TestDigestFollowsTheEffectiveSettings(t *testing.T) {
	dir := t.TempDir()
	digest := func(text string) string { return mustLoad(t, save(t, dir, "cubby.yaml", text), "").Digest() }
	const server = "mcpServers: {a: {command: x, args: [a, b], env: {K: '${CUBBY_TEST_A}', L: '${CUBBY_TEST_B}'}}}"
	t.Setenv("CUBBY_TEST_A", "1")
	t.Setenv("CUBBY_TEST_B", "2")
	base := digest(server)
	equal(t, digest("pool: {size: 2}\nmcpServers: {a: {env: {L: '${CUBBY_TEST_B}', K: '${CUBBY_TEST_A}'}, args: [a, b], command: x}}"), base)

	changed := []string{
		digest(server + "\npool: {size: 3}"), digest(server + "\nlimits: {cpus: 2}"), digest(server + "\nmodules: ."),
		digest(strings.Replace(server, "a, b", "a b", 1)),
	}
	t.Setenv("CUBBY_TEST_A", "3")
	for i, other := range append(changed, digest(server)) {
		if other == base {
			t.Errorf("change %d left the digest as it was", i)
		}
	}
}
