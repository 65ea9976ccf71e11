package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const desktopFile = `{
  "theme": "dark",
  "mcpServers": {
    "files": {"command": "npx", "args": ["-y", "pkg", 8080], "env": {"CITY": "São Paulo"}},
    "wiki": {"type": "http", "url": "https://wiki.example/mcp", "headers": {"X-Key": "abc"}}
  }
}
`

func TestDesktopFilesAsTheyAreSaved(t *testing.T) {
	dir := t.TempDir()
	want := map[string]MCPServer{
		"files": {Command: "npx", Args: []string{"-y", "pkg", "8080"}, Env: map[string]string{"CITY": "São Paulo"}, Cwd: dir},
		"wiki":  {URL: "https://wiki.example/mcp", Headers: map[string]string{"X-Key": "abc"}},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(desktopFile) }
	for name, text := range map[string]string{
		"plain":           desktopFile,
		"BOM and CRLF":    "\ufeff" + with("\n", "\r\n"),
		"UTF-16":          utf16(t, desktopFile),
		"tabs":            with("  ", "\t"),
		"escapes":         with("ã", `\u00e3`, "/", `\/`),
		"comments":        "/* mine */" + with("\n", " // why\n") + "// the end",
		"trailing commas": with("8080]", "8080,]", `"abc"}}`, `"abc",},},`),
		"letter case":     with("mcpServers", "MCPServers", `"url"`, `"URL"`, `"http"`, `"Streamable-HTTP"`),
		"VS Code":         with("mcpServers", "servers", `"command"`, `"type": "stdio", "dev": {"watch": "*.js"}, "command"`),
		"a client's keys": with(`"command"`, `"_comment": "x", "tags": ["a"], "autoApprove": [], "timeout": 60, "disabledTools": [], "tools": ["*"], "command"`),
		"disabled":        with(`"files"`, `"a": {"disabled": true, "url": "${CUBBY_TEST_UNSET}"}, "b": {"enabled": "False"}, "files"`),
		"null values":     with(`"CITY"`, `"GONE": null, "CITY"`, `"type"`, `"command": null, "type"`),
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustLoad(t, "", save(t, dir, "mcp.json", text)).MCPServers, want) })
	}
}

func TestMistakesInDesktopFiles(t *testing.T) {
	server := func(entry string) string { return "{\"mcpServers\": {\n\"a\": {\n" + entry + "}}}" }
	for text, want := range map[string]string{
		" \n":                        "is empty",
		`{"theme": 1}`:               `no "mcpServers" or "servers" at the top level`,
		"{\n\"mcpServer\": {}}":      `mcp.json:2: unknown key mcpServer; did you mean "mcpServers"?`,
		`{"mcpServers": []}`:         "mcpServers must hold keys with values",
		strings.Repeat("[", 1000000): "more than the limit of 50000 lists and objects",

		server(`"comand": "x"`):                        `mcp.json:3: unknown key mcpServers.a.comand; did you mean "command"?`,
		server(`"command": "x" "args": []`):            "is not valid JSON: line 3",
		server(`"env": {"K": ` + secret + `}`):         "put text in straight double quotes",
		server(`"command": "C:\x\` + secret + `"`):     `with \\ for each backslash`,
		server(`"command": "x", "envFile": ".env"`):    "envFile is not available in this release",
		server(`"command": "x", "tools": ["read"]`):    "tools is not available in this release",
		server(`"command": "${input:token}"`):          "Cubby cannot prompt",
		server(`"type": "sse", "url": "http://h/mcp"`): "use the server's streamable HTTP address",
	} {
		_, err := Load("", save(t, t.TempDir(), "mcp.json", text))
		wantError(t, err, want)
	}
}

func TestMistakesInServers(t *testing.T) {
	var many []string
	for i := range maxServers + 1 {
		many = append(many, fmt.Sprintf("s%d: {command: x}", i))
	}
	for servers, want := range map[string]string{
		"a: {}":                                                    "mcpServers.a needs a command (a local server) or a url",
		"a: {command: x, url: 'http://h'}":                         "has both a command and a url",
		"a: {command: x, type: http}":                              "has type http but a command",
		"a: {url: 'http://h', type: stdio}":                        "has type stdio but a url",
		"a: {command: x, type: pigeon}":                            "write stdio or http",
		"a: {command: x, headers: {K: v}}":                         "pass values to a command in env",
		"a: {url: 'http://h', env: {K: v}}":                        "pass values to a url in headers",
		"a: {command: x, args: --port 80}":                         "args must be a list",
		"a: {command: x, timeout: 5}":                              "unknown key mcpServers.a.timeout",
		"a: {command: x, disabled: maybe}":                         "must be true or false",
		`a: {command: "x\0"}`:                                      "holds a NUL character",
		"a: {command: '${CUBBY_TEST_UNSET}'}":                      "needs the environment variable CUBBY_TEST_UNSET, which is not set",
		"client: {command: x}":                                     `"client" is reserved`,
		"'': {command: x}":                                         "1 to 128 bytes of printable text",
		"a: {command: x}, a.b: {command: x}":                       "ambiguous",
		strings.Join(many, ", "):                                   "more than 256 servers",
		"a: {url: 'h/mcp?key=SECRET'}":                             "url is not a valid address",
		"a: {command: 'x ${SECRET'}":                               "has a malformed variable",
		"a: {command: x, env: {K:SECRET}}":                         `write "NAME: value", with the space`,
		"a: {command: x, env: {K: !SECRET }}":                      "put it in quotes",
		"a: {command: x, env: {K: &SECRET }}":                      "put it in quotes",
		"a: {command: x, env: {K: *SECRET }}":                      "put it in quotes",
		"a: {url: 'http://h', headers: {K:SECRET}}":                `write "Name: value", with the space`,
		`a: {url: 'http://h', headers: {K: "SECRET\n"}}`:           "has a line break",
		"a: {url: 'http://h', headers: {K: 'Bearer\u00a0SECRET'}}": "has a no-break space in K",
		"a: {url: 'http://h', headers: {K: a, k: b}}":              "duplicate key",
	} {
		text := "mcpServers: {" + strings.ReplaceAll(servers, "SECRET", secret) + "}"
		_, err := Load(save(t, t.TempDir(), "cubby.yaml", text), "")
		wantError(t, err, want)
	}
}

func TestVariables(t *testing.T) {
	project := t.TempDir()
	t.Setenv("HOME", "/home/ada")
	t.Setenv("CUBBY_TEST_SET", "v${HOME}")
	t.Setenv("CUBBY_TEST_EMPTY", "")
	for written, want := range map[string]string{
		"a${CUBBY_TEST_SET}b":      "av${HOME}b", // what a variable holds is not expanded again
		"${env:CUBBY_TEST_SET}":    "v${HOME}",
		"${CUBBY_TEST_SET:-other}": "v${HOME}",
		"${CUBBY_TEST_EMPTY}":      "",
		"${CUBBY_TEST_EMPTY:-d}":   "d",
		"${CUBBY_TEST_UNSET:-a b}": "a b",
		"$${CUBBY_TEST_SET} $HOME": "${CUBBY_TEST_SET} $HOME",
		"${userHome}/x":            "/home/ada/x",
		"${workspaceFolder}":       project,
	} {
		path := save(t, project, ".vscode/mcp.json", `{"servers": {"a": {"command": "x", "args": ["`+written+`"]}}}`)
		equal(t, mustLoad(t, "", path).MCPServers["a"].Args, []string{want})
	}
	path := save(t, project, "cubby.yaml", "mcpServers: {a: {url: 'http://h/${CUBBY_TEST_SET}/${CUBBY_TEST_UNSET:-d}'}}")
	equal(t, mustLoad(t, path, "").MCPServers["a"].Substituted, []string{"v${HOME}"})
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", "/home/ada")
	save(t, dir, "conf/cubby.yaml", `mcpServers:
  a: &a {command: ./bin/a, cwd: ../work}
  b: {<<: *a, command: ~/b}
  c: {command: /bin/c, cwd: "~"}`)
	equal(t, mustLoad(t, "conf/cubby.yaml", "").MCPServers, map[string]MCPServer{
		"a": {Command: filepath.Join(dir, "conf/bin/a"), Cwd: filepath.Join(dir, "work")},
		"b": {Command: "/home/ada/b", Cwd: filepath.Join(dir, "work")},
		"c": {Command: "/bin/c", Cwd: "/home/ada"},
	})
}

func TestBothFilesTogether(t *testing.T) {
	dir := t.TempDir()
	desktop := save(t, dir, "mcp.json", desktopFile)
	equal(t, len(mustLoad(t, save(t, dir, "cubby.yaml", "mcpServers: {crm: {command: x}}"), desktop).MCPServers), 3)
	_, err := Load(save(t, dir, "cubby.yaml", "mcpServers: {wiki: {command: x}}"), desktop)
	wantError(t, err, `mcp.json:5: the server "wiki" is already defined`)
}
