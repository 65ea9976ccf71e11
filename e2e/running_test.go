package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cubby/cubby/api"
)

func TestTimeoutStopsTheCode(t *testing.T) {
	b := start(t).session(slim)
	b.py("kept = 5; open('kept.txt', 'w').write('here')")
	for _, code := range []string{
		"while True: pass",
		"import asyncio\nawait asyncio.sleep(600)",
		"!sleep 600",
		"import os; os.system('sleep 600')\nkept = 'the next line ran'",
		"import time\ntry: time.sleep(600)\nexcept BaseException: pass",
	} {
		e := b.expect(api.StatusTimeout, within(300, python(code)))
		equal(t, "limit", *e.Limit, api.LimitWallTime)
		equal(t, "exit_code", *e.ExitCode, 124)
		equal(t, "state_lost", e.StateLost, false)
		b.gives("kept", "5")
	}
	equal(t, "sleeps left", b.sh("pgrep -c sleep || true"), "0\n")

	e := b.expect(api.StatusTimeout, within(300, python("x = 1\nsum(range(10**12))")))
	equal(t, "state_lost", e.StateLost, true)
	contains(t, "the traceback", e.Error.Traceback, "line 2", "sum(range(10**12))", "variables are gone, and files remain")
	next := b.py("open('kept.txt').read(), 'kept' in globals()")
	equal(t, "what is left", *next.Result, "('here', False)")
	equal(t, "state_lost, said again", next.StateLost, false)
}

func TestTimeoutStopsTheCellsThreadsAndTasks(t *testing.T) {
	b := start(t, withDemo(t)).session(slim)
	b.py(`import asyncio, threading, time
from concurrent.futures import ThreadPoolExecutor
from servers.demo import echo, sleep
ticks = {"earlier": 0, "thread": 0, "task": 0}
def tick(name):
    while True: ticks[name] += 1; time.sleep(0.01)
async def tick_async():
    while True: ticks["task"] += 1; await asyncio.sleep(0.01)
threading.Thread(target=tick, args=["earlier"]).start()`)
	b.expect(api.StatusTimeout, within(500, python("threading.Thread(target=tick, args=['thread']).start()\nasyncio.create_task(tick_async())\nawait asyncio.sleep(600)")))
	b.gives("before = dict(ticks); await asyncio.sleep(0.3); [name for name in ticks if ticks[name] > before[name]], min(before.values()) > 0", "(['earlier'], True)")

	b.expect(api.StatusTimeout, within(500, python("with ThreadPoolExecutor(2) as pool: [f.result() for f in [pool.submit(sleep, 0.2) for _ in range(500)]]")))
	if late := b.py("time.sleep(1)").Calls; len(late) > 2 {
		t.Errorf("%d calls were made after the timeout", len(late))
	}

	b.sh(`(until [ -e go ]; do sleep 0.05; done; python -c "from servers.demo import echo; echo('late')"; touch done) &`)
	b.put("go", "")
	eventually(t, "the background call is made", func() bool { return len(must(b.Files(t.Context(), b.id, ""))) == 2 })
	contains(t, "the next cell's calls", asJSON(b.py("1").Calls), "late")
}

func TestRedirectionsEndWithTheirCell(t *testing.T) {
	b := start(t).session(slim)
	for _, code := range []string{
		`sys.stdout = io.TextIOWrapper(sys.stdout.buffer)`, `sys.stdout = io.TextIOWrapper(sys.stdout.detach())`, `sys.stdout.close()`,
	} {
		equal(t, code, b.py("import io, sys; "+code+"; print(1)").Stdout+b.py("print(2)").Stdout, "1\n2\n")
	}
	b.raises("sys.stdout = open('log', 'w'); print('in'); 1/0", "ZeroDivisionError")
	equal(t, "stdout, and the file", b.py("print('out')").Stdout+b.get("log"), "out\nin\n")

	e := b.expect(api.StatusOK, bash("exec > >(tee run.log) 2>&1; echo hello"))
	equal(t, "stdout, and changes", e.Stdout+changes(e), "hello\ncreated run.log 6")
	b.sh("exec > quiet.log 2>&1")
	equal(t, "the next cell's stdout", b.sh("echo back"), "back\n")
}

func TestOneShotRunsEndAsScriptsDo(t *testing.T) {
	c := start(t)
	once := func(request api.Request) api.Execution {
		return must(c.ExecuteOnce(t.Context(), api.OneShotRequest{Request: request, SessionOptions: slim}))
	}
	e := once(python(`import atexit, csv, threading, zipfile
w = csv.writer(open("o.csv", "w")); w.writerow([1, 2])
z = zipfile.ZipFile("a.zip", "w"); z.writestr("a", "b")
atexit.register(print, "exit"); threading.Timer(0.2, print, ["thread"]).start()`))
	equal(t, "output and files", e.Stdout+e.Stderr+changes(e), "thread\nexit\ncreated a.zip 101; created o.csv 5")
	e = once(bash("trap 'echo bye' EXIT; (exit 4)"))
	equal(t, "the trap, and the exit code", fmt.Sprint(e.Stdout, *e.ExitCode), "bye\n4")

	final := api.Request{Code: "1", Final: true}
	_, err := c.Execute(t.Context(), c.session(slim).id, final)
	refused(t, err, api.InvalidRequest, "ephemeral")
	b := c.session(api.SessionOptions{Image: "slim", Ephemeral: true})
	b.expect(api.StatusOK, final)
	_, err = c.Execute(t.Context(), b.id, python("1"))
	refused(t, err, api.Conflict, "final cell")
}

func TestTimeoutKeepsOutputAndNamesTheLine(t *testing.T) {
	b := start(t).session(slim)
	for _, wait := range []string{"time.sleep(60)", "await asyncio.sleep(60)"} {
		e := b.expect(api.StatusTimeout, within(1000, python("import asyncio, time; print('batch 1 saved')\n"+wait)))
		equal(t, "stdout", e.Stdout, "batch 1 saved\n")
		contains(t, "the traceback", e.Error.Traceback, "line 2", wait)
	}
	b.sh("cd /tmp; kept=5")
	e := b.expect(api.StatusTimeout, within(1000, bash("echo batch 1 saved; while :; do :; done")))
	equal(t, "stdout", e.Stdout, "batch 1 saved\n")
	equal(t, "the shell afterwards", b.sh("echo $PWD $kept"), "/tmp 5\n")
}

func TestSourceIsRunAsWritten(t *testing.T) {
	b := start(t).session(slim)
	equal(t, "stdout", b.py("def f():\n    s = \"a\\nb\"\n\n    return len(s)\nfor _ in \"x\":\n    print(f())").Stdout, "3\n")
	b.gives("s = '''\n>>> a\n!b\n%c\n'''\ns", `'\n>>> a\n!b\n%c\n'`)
	b.gives("\ufeffx = 1\r\ny = 'é'\r\n(x, y)\r\n", "(1, 'é')")
	b.gives("", "None")
	equal(t, "stdout", b.sh("cat <<'E'\n$a \\n `b`\nE\nprintf %s \"it's\""), "$a \\n `b`\nit's")
	e := b.expect(api.StatusError, bash("echo 'open"))
	contains(t, "stderr", e.Stderr, "unexpected EOF")
	equal(t, "the shell afterwards", b.sh("echo fine"), "fine\n")
}

func TestStdinIsAtItsEnd(t *testing.T) {
	b := start(t).session(slim)
	b.raises(`input("which sheet? ")`, "EOFError")
	equal(t, "stdout", b.sh("cat; read line; echo after"), "after\n")
	b.gives("import sys; sys.stdin.read()", "''")
}

func TestSyncAndAsyncBothWork(t *testing.T) {
	b := start(t, withDemo(t)).session(slim)
	b.gives("import asyncio; asyncio.run(asyncio.sleep(0, 4))", "4")
	b.gives("asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 4))", "4")
	b.gives("await asyncio.sleep(0, 4)", "4")
	b.gives("(await asyncio.sleep(0, 1)) + asyncio.run(asyncio.sleep(0, 3))", "4")
	b.py("await asyncio.sleep(0); task = asyncio.create_task(asyncio.sleep(0.01, 'later'))")
	b.gives("await task", "'later'")

	e := b.expect(api.StatusError, python("from servers import demo\nawait demo.echo(v=1)"))
	contains(t, "the message", e.Error.Message, "echo.aio(", "already made")
	equal(t, "calls", len(e.Calls), 1)
	b.gives("await asyncio.gather(*(demo.echo.aio(v=n) for n in range(200))) == list(range(200))", "True")
}

func TestCellsQueueInOrder(t *testing.T) {
	b := start(t).session(slim)
	first := b.begin(t.Context(), python("import time; print('A'); time.sleep(3); n = 1"))
	// Shorter than its wait in the queue.
	equal(t, "the second's stdout", b.expect(api.StatusOK, within(1500, python("print('B', n)"))).Stdout, "B 1\n")
	equal(t, "the first's stdout", must(first()).Stdout, "A\n")
}

func TestInterrupt(t *testing.T) {
	b := start(t).session(slim)
	equal(t, "interrupted when idle", must(b.Interrupt(t.Context(), b.id)), false)
	for _, request := range []api.Request{python("import time; kept = 5; print(1); time.sleep(600)"), bash("echo 1; sleep 600")} {
		wait := b.begin(t.Context(), request)
		equal(t, "interrupted", must(b.Interrupt(t.Context(), b.id)), true)
		e := must(wait())
		equal(t, "status", e.Status, api.StatusInterrupted)
		equal(t, "stdout", e.Stdout, "1\n")
		b.gives("kept", "5")
	}

	ctx, hangUp := context.WithCancel(t.Context())
	wait := b.begin(ctx, within(3_600_000, python("print(1); time.sleep(3600)")))
	hangUp()
	if _, err := wait(); err == nil {
		t.Error("a cancelled request succeeded")
	}
	b.gives("kept", "5")
}

func TestBackgroundProcessOutlivesItsCell(t *testing.T) {
	b := start(t).session(slim)
	equal(t, "stdout", b.sh("tail -f /dev/null & echo launched"), "launched\n")
	b.expect(api.StatusTimeout, within(200, bash("sleep 600")))
	equal(t, "what is running", b.sh("pgrep -c tail; pgrep -c sleep || true"), "1\n0\n")
}

func TestPythonBashAndFilesAgree(t *testing.T) {
	b := start(t).session(api.SessionOptions{Image: "slim", Env: map[string]string{"REGION": "north"}})
	b.put("a.txt", "1\n")
	const want = "/workspace 1000 north\n"
	equal(t, "Python's view", b.py(`import os; print(os.getcwd(), os.getuid(), os.environ["REGION"])`).Stdout, want)
	equal(t, "bash's view", b.sh("echo $PWD $(id -u) $REGION; echo x >> a.txt"), want)
	equal(t, "the file", b.get("a.txt"), "1\nx\n")
	equal(t, "home", b.sh("whoami; cd ~; pwd -P"), "user\n/workspace\n")
}

func TestShellKeepsItsState(t *testing.T) {
	b := start(t).session(slim)
	b.sh("mkdir sub; cd sub; export A=1; f() { echo f$1; }")
	e := b.expect(api.StatusError, bash("echo no >&2; exit 3"))
	equal(t, "exit_code", *e.ExitCode, 3)
	equal(t, "stderr", e.Stderr, "no\n")
	equal(t, "state_lost", e.StateLost, false)
	b.expect(api.StatusError, bash("set -e; false; echo unreachable"))
	for _, ending := range []string{"exit 1", "set -e; false", "sleep 600"} {
		e = b.send(within(1000, bash("trap 'echo bye' EXIT; "+ending)))
		equal(t, ending+": the cell's own trap, and state_lost", fmt.Sprint(e.Stdout, e.StateLost), "bye\nfalse")
	}
	equal(t, "stdout", b.sh("false; f $A; pwd"), "f1\n/workspace/sub\n")
}

func TestCellsBehaveAsInANotebook(t *testing.T) {
	b := start(t).session(slim)
	b.gives("x = 6\nx * 7", "42")
	b.gives("_ + 1", "43")
	b.gives("x;", "None")
	equal(t, "stdout", b.py("print('a')\n!echo b {x}\nprint('c')").Stdout, "a\nb 6\nc\n")
	b.gives("lines = !echo one; echo two\nlist(lines)", "['one', 'two']")
	equal(t, "stdout", b.py("%%bash\necho cell magic").Stdout, "cell magic\n")
	b.raises("%time 1/0", "ZeroDivisionError")

	e := b.py("from IPython.display import HTML\ndisplay(HTML('<b>x</b>'), [1])")
	equal(t, "displays", asJSON(e.Displays), `[{"text/html":"\u003cb\u003ex\u003c/b\u003e","text/plain":"\u003cIPython.core.display.HTML object\u003e"},{"text/plain":"[1]"}]`)

	b.py("open('mine.py', 'w').write('value = 8')")
	b.gives("import mine; mine.value", "8")
	b.gives("import multiprocessing as mp\ndef double(n): return 2 * n\nwith mp.Pool(2) as p: r = p.map(double, [1, 2])\nr", "[2, 4]")
	b.gives("import os\nif os.fork(): os.wait()\n'once'", "'once'")

	equal(t, "exit_code", *b.expect(api.StatusError, python("import sys; sys.exit(3)")).ExitCode, 3)
	b.py("exit()")
	b.gives("x", "6")
}

func TestInputsAndOutputSchema(t *testing.T) {
	b := start(t).session(slim)
	request := api.Request{
		Code: `{"id": inputs["id"], "text": inputs["text"]}`, Inputs: json.RawMessage(`{"id":1234567890123456789,"text":"'; import os #"}`),
		OutputSchema: json.RawMessage(`{"type": "object", "required": ["id"]}`),
	}
	equal(t, "output", string(b.expect(api.StatusOK, request).Output), string(request.Inputs))
	for code, mention := range map[string]string{"{'other': 1}": "id", "None": "want object", "object()": "object cannot be returned as JSON"} {
		request.Code = code
		e := b.expect(api.StatusError, request)
		equal(t, "the error", e.Error.Name, "OutputContractError")
		contains(t, "the message", e.Error.Message, mention)
		equal(t, "output", string(e.Output), "null")
	}
	shell := bash(`printf %s "$inputs"`)
	shell.Inputs = json.RawMessage(`"$(id)"`)
	equal(t, "inputs in bash", b.expect(api.StatusOK, shell).Stdout, `"$(id)"`)
}

func TestLogs(t *testing.T) {
	b := start(t).session(slim)
	e := b.py("import logging\nfrom sandbox import log\nlog('loaded', rows=3)\nlogging.getLogger('app').warning('%d left', 2)")
	var got []string
	for _, r := range e.Logs {
		got = append(got, strings.Join([]string{r.Level, r.Logger, r.Message, string(r.Fields)}, "|"))
	}
	equal(t, "logs", strings.Join(got, "\n"), "INFO|sandbox|loaded|{\"rows\":3}\nWARNING|app|2 left|")
	e = b.py("for n in range(1005): log(n)")
	equal(t, "records kept and dropped", [2]int{len(e.Logs), e.Truncated.Logs}, [2]int{1000, 5})
}

func TestOneShotRunsShareNothing(t *testing.T) {
	c := start(t)
	once := func(code string, files map[string]string) api.Execution {
		return must(c.ExecuteOnce(t.Context(), api.OneShotRequest{Request: python(code), SessionOptions: slim, Files: files}))
	}
	e := once("import sys; x = 1; print(open('in/a.txt').read()); print('e', file=sys.stderr)\n"+
		"open('out.txt', 'w').write('done'); open('huge', 'wb').truncate(17 << 20); sys.exit(4)", map[string]string{"in/a.txt": "aGk="})
	equal(t, "stdout, stderr", e.Stdout+e.Stderr, "hi\ne\n")
	equal(t, "exit_code", *e.ExitCode, 4)
	equal(t, "session", e.Session, nil)
	equal(t, "files", asJSON(e.Files),
		`[{"path":"huge","size_bytes":17825792,"change":"created"},{"path":"out.txt","size_bytes":4,"change":"created","content":"ZG9uZQ=="}]`)
	equal(t, "files without content", e.Truncated.FileContent, 1)

	equal(t, "the next run sees", *once("import os; os.listdir(), 'x' in globals()", nil).Result, "([], False)")
	equal(t, "sessions", len(must(c.Sessions(t.Context()))), 0)
	eventually(t, "the sandboxes are gone", func() bool { return len(processesOf(c.home.Dir)) == 0 })
}
