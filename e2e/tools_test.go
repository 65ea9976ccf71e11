package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/testmcp"
)

func TestToolsAreModules(t *testing.T) {
	b := start(t, withDemo(t)).session(api.SessionOptions{})
	b.gives("import os; os.listdir('/mnt/servers/demo').count('echo.py')", "1")
	b.py("import numpy as np, pandas as pd\nfrom servers.demo import echo, fail, rows, sleep, text\nfrom sandbox import call_tool")
	b.gives("echo(1234567890123456789), echo(2.0), echo(np.int64(7)), echo(np.arange(2)), echo('00420')", "(1234567890123456789, 2.0, 7, [0, 1], '00420')")
	b.gives("echo(pd.DataFrame({'a': [1]}))", "[{'a': 1}]")
	b.gives("int(pd.DataFrame(rows(3)).amount.sum())", "60")
	b.gives("len(text('x', times=8 << 20))", "8388608")
	equal(t, "from a script", b.sh(`python -c "from servers.demo import echo; print(echo(5))"`), "5\n")

	e := b.expect(api.StatusError, python("call_tool('demo.echo', {'v': 1}); fail()"))
	contains(t, "the error", e.Error.Name+" "+e.Error.Message, "ToolError", "demo.fail", "failed on purpose")
	var calls string
	for _, call := range e.Calls {
		calls += fmt.Sprintln(call.Name, string(call.Arguments), call.Status, call.Execution == e.ID)
	}
	equal(t, "calls", calls, "demo.echo {\"v\":1} ok true\ndemo.fail {} error true\n")

	e = b.expect(api.StatusTimeout, within(1000, python("sleep(600)")))
	equal(t, "a call that was cut off", e.Calls[0].Status, api.CallUnknown)
	b.gives("echo('next')", "'next'")
}

func TestCredentialsStayOutside(t *testing.T) {
	const token = "http-secret-4711"
	url := testmcp.StartHTTP(t, token)
	b := start(t, withDemo(t), func(cfg *config.Config) {
		cfg.MCPServers["web"] = config.MCPServer{URL: url, Headers: map[string]string{"Authorization": "Bearer " + token}}
	}).session(slim)
	b.gives("from servers import demo, web; web.echo(1), demo.env('CUBBY_OPERATOR_KEY')", "(1, None)")
	everything := b.sh("env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null; grep -rh '' /mnt/servers /run/cubby 2>/dev/null; true")
	contains(t, "what was searched", everything, "def echo(")
	lacks(t, "the sandbox", everything, "secret-4711", url)
}

func TestHandWrittenModulesAreFollowedLive(t *testing.T) {
	modules := t.TempDir()
	write := func(source string) {
		check(t, os.WriteFile(filepath.Join(modules, "helpers.py"), []byte(source), 0o644))
	}
	write("from servers.demo import echo\ndef twice(n): return echo(n) * 2")
	b := start(t, withDemo(t), func(cfg *config.Config) { cfg.Modules = modules }).session(slim)
	const code = "from servers.helpers import twice; twice(4)"
	b.gives(code, "8")
	write("def twice(n): return 'changed'")
	eventually(t, "the change is seen", func() bool { return *b.py(code).Result == "'changed'" })
}

func TestTheFilesystemServerFromNPM(t *testing.T) {
	project := must(filepath.Abs("testdata/npm"))
	program := filepath.Join(project, "node_modules/.bin/mcp-server-filesystem")
	if _, err := os.Stat(program); err != nil {
		install := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		install.Dir, install.Stdout, install.Stderr = project, t.Output(), t.Output()
		check(t, install.Run())
	}
	data := must(filepath.Abs("../examples/datasets/data"))
	b := start(t, func(cfg *config.Config) {
		cfg.MCPServers["files"] = config.MCPServer{Command: program, Args: []string{data}}
	}).session(api.SessionOptions{})

	b.gives("import os; 'read_text_file.py' in os.listdir('/mnt/servers/files')", "True")
	e := b.py(fmt.Sprintf("import io, pandas as pd\nfrom servers.files import read_text_file\n"+
		"df = pd.read_csv(io.StringIO(read_text_file(%q)['content']))\nlen(df)", filepath.Join(data, "sales.csv")))
	equal(t, "rows", *e.Result, "360")
	if size := len(asJSON(e)); size > 1000 {
		t.Errorf("the result has %d bytes: the data set should have stayed in the sandbox", size)
	}
	b.gives(`len(df[df["revenue"] > 1000])`, "123")
	equal(t, "charts", len(charts(t, b.py(`df.groupby("region").revenue.sum().plot.bar()`))), 1)
	contains(t, "a refusal", b.raises(fmt.Sprintf("read_text_file(%q)", filepath.Join(project, "package.json")), "ToolError").Message, "denied")
}
