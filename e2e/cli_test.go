package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cubby/cubby/api"
)

func TestTheREADMEDemo(t *testing.T) {
	s := newShell(t)
	s.program = []string{must(filepath.Abs("../examples/demo.sh"))}
	s.env = []string{"CUBBY=" + binary()}
	out := s.ok(filepath.Join(s.dir, "out"))
	s.program = []string{binary()}
	contains(t, "the demo", out, "load.py", "1058.686111", "Office chair")
	equal(t, "the chart", s.read("out/chart-1.png")[:4], "\x89PNG")
	lacks(t, "sessions afterwards", s.ok("sessions"), "ses_")
}

func TestRun(t *testing.T) {
	s := newShell(t)
	equal(t, "stdout", s.ok("run", "-c", "print('a', end=''); 6 * 7"), "a\n42\n")
	s.fails(1, "ZeroDivisionError", "run", "-c", "1/0")
	s.fails(7, "oops", "run", "--language", "bash", "-c", "echo oops >&2; exit 7")
	s.fails(124, "time limit of 300ms", "run", "--timeout", "0.3", "-c", "while True: pass")
	var e api.Execution
	check(t, json.Unmarshal([]byte(s.ok("run", "--json", "-c", "print(1)")), &e))
	equal(t, "stdout in the JSON", e.Stdout, "1\n")

	piped := s.command("run", "-")
	piped.Stdin = strings.NewReader("print('piped')")
	equal(t, "code from stdin", finish(piped).stdout, "piped\n")
	for name, content := range map[string]string{
		"mac.sh": "if true; then\recho é\rfi\r",
		"bom.py": "\ufeffprint('é')\r\n", "dos.SH": "\ufeffif true; then\r\necho é\r\nfi\r\n", "utf16.py": "\xff\xfep\x00r\x00i\x00n\x00t\x00(\x00'\x00\xe9\x00'\x00)\x00",
	} {
		s.write(name, content)
		equal(t, name, s.ok("run", name), "é\n")
	}
	s.program = []string{"bash", "-c", `"$0" "$@" | head -1; exit "${PIPESTATUS[0]}"`, binary()}
	equal(t, "a reader that leaves", s.run("run", "-c", "while True: print(1)"), outcome{stdout: "1\n", code: 141})
	s.program = []string{binary()}
	equal(t, "sessions left by runs", s.ok("sessions", "list", "--json"), "{\n  \"items\": [],\n  \"next\": null\n}\n")
}

func TestRunSaysWhatIsWrongWithItsArguments(t *testing.T) {
	s := newShell(t)
	s.write("latin1.py", "print('\xe9')")
	s.write("typo.yaml", "pool:\n  sise: 1\n")
	for mention, args := range map[string][]string{
		"save it as UTF-8": {"latin1.py"},
		"use -c":           {"print(1)"},
		"give one":         {"-c", "1", "latin1.py"},
		"like 30s":         {"-c", "1", "--timeout", "soon"},
		"--file: ":         {"-c", "1", "--file", "missing.csv"},
		"use gvisor":       {"-c", "1", "--engine", "wasm"},
		"python or bash":   {"-c", "1", "--language", "ruby"},
		"name: ":           {"-c", "1", "--session", "a b"},
		"no session":       {"-c", "1", "--session", "ses_missing"},
		`"size"`:           {"-c", "1", "--config", "typo.yaml"},
	} {
		s.fails(125, mention, append([]string{"run"}, args...)...)
	}
	s.env = []string{"CUBBY_URL=localhost:1"}
	s.fails(125, "CUBBY_URL", "run", "-c", "1")
}

func TestRunMovesFilesAndCharts(t *testing.T) {
	s := newShell(t)
	s.write("in put.csv", "1")
	s.write("data/deep/b.csv", "2")
	const code = `import os, matplotlib.pyplot as plt
os.makedirs("r", exist_ok=True); open("r/sum.txt", "w").write(open("in put.csv").read() + open("data/deep/b.csv").read())
os.symlink("/etc/passwd", "link"); plt.plot([1])`
	for range 2 {
		s.ok("run", "--file", "in put.csv", "--file", "data", "--out", "out", "-c", code)
	}
	equal(t, "the new file", s.read("out/r/sum.txt"), "12")
	equal(t, "what was saved", fmt.Sprint(must(os.ReadDir(filepath.Join(s.dir, "out")))), "[- chart-1.png - chart-2.png d r/]")
}

func TestCtrlCStopsTheCellAndKeepsTheSession(t *testing.T) {
	s := newShell(t)
	cmd := s.launch("run", "--session", "s", "--timeout", "1h", "-c", "import time; x = 5; print(1); time.sleep(3600)")
	check(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	equal(t, "the exit code", cmd.ProcessState.ExitCode(), 130)
	equal(t, "x", s.ok("run", "--session", "s", "-c", "x"), "5\n")
}

func TestSessionsCommand(t *testing.T) {
	s := newShell(t)
	s.ok("sessions", "create", "work", "--image", "slim", "--env", "A=1")
	contains(t, "the list", s.ok("sessions"), "work", "running", "slim")
	contains(t, "the JSON", s.ok("sessions", "show", "work", "--json"), `"name": "work"`)
	equal(t, "its environment", s.ok("run", "--session", "work", "--language", "bash", "-c", "echo $A"), "1\n")
	s.ok("sessions", "delete", "work")
	s.fails(1, "no session", "sessions", "show", "work")
}

func TestDoctorAndSetup(t *testing.T) {
	s := newShell(t)
	contains(t, "setup, done again", s.ok("setup"), "Ready")
	contains(t, "the report", s.ok("doctor"), "started in gVisor")

	// With nothing built, and nothing to build with, code must not run at all.
	s.home.Assets, s.env = t.TempDir(), []string{"PATH=" + t.TempDir()}
	o := s.run("doctor")
	equal(t, "doctor's exit code", o.code, 1)
	contains(t, "the report", o.stdout, "go (not on PATH)", "To fix that")
	s.fails(125, "gcc (not on PATH)", "run", "-c", "open('ran', 'w')")
	equal(t, "files made on the host", len(must(os.ReadDir(s.dir))), 0)
}

func TestAHostWithoutUserNamespacesIsExplained(t *testing.T) {
	s := newShell(t)
	// The limit is per user namespace, so this changes nothing outside.
	s.program = []string{"unshare", "--user", "--map-root-user", "sh", "-c", `echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"`, "sh", binary()}
	o := s.run("doctor")
	equal(t, "doctor's exit code", o.code, 1)
	contains(t, "the report", o.stdout, "needs user namespaces", "sysctl")
	s.fails(125, "needs user namespaces", "run", "-c", "1")
}

func TestAnOrdinaryUser(t *testing.T) {
	s := newShell(t)
	if os.Geteuid() == 0 {
		// In a mount namespace of its own, the assets appear where that user can reach them.
		s.home.Dir = filepath.Join(filepath.Dir(s.home.Dir), "home")
		for _, dir := range []string{s.dir, filepath.Dir(s.dir), filepath.Dir(s.home.Dir)} {
			check(t, os.Chmod(dir, 0o777))
		}
		watchForLeaks(t, s.home.Dir)
		check(t, exec.Command("install", "-m755", binary(), s.dir).Run())
		s.write("assets/.keep", "")
		const become = `mount --bind -o ro "$0" assets && CUBBY_ASSETS=assets exec setpriv --reuid 54321 --regid 54321 --clear-groups ./cubby "$@"`
		s.program = []string{"unshare", "--mount", "sh", "-c", become, s.home.Assets}
		s.fails(1, "--allow-unenforced-limits", "serve", "--listen", "127.0.0.1:0")
		contains(t, "the first run's warning", s.run("run", "-c", "1").stderr, `"cpus" cannot be enforced`)
	}
	contains(t, "the report", s.ok("doctor"), "started in gVisor")
	s.ok("run", "--session", "s", "-c", "import pandas as pd; x = pd.Series([1, 2]); open('f', 'w').write('kept')")
	s.ok("stop")
	equal(t, "after a restart", s.ok("run", "--session", "s", "-c", "import os; int(x.sum()), open('f').read(), os.getuid()"), "(3, 'kept', 1000)\n")
	var e api.Execution
	check(t, json.Unmarshal([]byte(s.ok("run", "--json", "-c", "sum(range(10**7))")), &e))
	equal(t, "usage is metered", e.Usage.CPUMS > 0 && e.Usage.PeakMemoryBytes > 0, true)
	s.ok("stop") // before this home's leak check
}
