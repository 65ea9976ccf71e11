package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/config"
)

func TestNothingOfTheHostIsInside(t *testing.T) {
	t.Setenv("HOST_SECRET", "host-secret-0815")
	c := start(t)
	b := c.session(slim)
	contains(t, "the kernel", b.sh("dmesg"), "gVisor")
	lacks(t, "the environment", b.sh("env; cat /proc/*/environ /proc/*/cmdline /proc/mounts 2>/dev/null; true"), "host-secret-0815", operatorKey, c.home.Dir, c.home.Assets)
	b.gives(fmt.Sprintf("import os; os.path.exists(%q)", c.home.Dir), "False")
	b.gives("import socket; [name for _, name in socket.if_nameindex()]", "['lo']")
	// The server's own port, which is open on the host's loopback.
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(c.URL, "http://"))
	b.raises("socket.create_connection(('127.0.0.1', "+port+"))", "ConnectionRefusedError")

	for _, path := range []string{"/usr/x", "/etc/passwd", "/opt/cubby/x", "/mnt/servers/x", "/run/x", "/dev/x"} {
		b.expect(api.StatusError, bash("echo > "+path))
	}
	b.raises("os.kill(1, 9)", "PermissionError")
	b.raises("os.setuid(0)", "PermissionError")
	b.raises("open('/proc/1/fd/4', 'wb')", "PermissionError")
	b.put("mine", "")
	equal(t, "another session's files", c.session(slim).sh("ls -A"), "")
}

func TestAGuestThatBreaksItsKernelGetsANewOne(t *testing.T) {
	c := start(t)
	b, bystander := c.session(slim), c.session(slim)
	bystander.py("calm = 1")
	b.put("kept.txt", "here")
	for _, code := range []string{
		"import os; os._exit(3)",
		"import os; os._exit(0)",
		"import os; os.kill(os.getpid(), 9)",
		"import ctypes; ctypes.string_at(0)",
		"import os, time; os.write(3, b'garbage' * 1000); time.sleep(60)",
		`import os, time; os.write(3, b'\xf6\xff\xff\xff\xff'); time.sleep(60)`,
		"import os, time; os.closerange(3, 1000); time.sleep(60)",
	} {
		e := b.expect(api.StatusCrashed, python("x = 1; print('before')\n"+code))
		equal(t, code+": state_lost", e.StateLost, true)
		equal(t, code+": stdout", e.Stdout, "before\n")
		contains(t, "the message", e.Error.Message, "variables are gone, and files remain")
		e = b.py("open('kept.txt').read(), 'x' in globals()")
		equal(t, "afterwards", fmt.Sprint(*e.Result, e.StateLost), "('here', False)false")
	}

	equal(t, "state_lost when the shell kills it", b.send(bash("pkill -9 python3; sleep 0.3")).StateLost, true)
	b.py("import socket\nfor junk in (b'\\xff' * 9, b'\\0\\0\\0\\3abc'):\n  s = socket.socket(socket.AF_UNIX); s.connect('/run/cubby/tools.sock'); s.send(junk); s.close()")
	b.gives("from sandbox import call_tool\ntry: call_tool('a.b', {})\nexcept Exception as e: said = str(e)\n'no MCP server' in said", "True")
	bystander.gives("calm", "1")
}

func TestADeadSandboxIsNeverSilentlyReplaced(t *testing.T) {
	c := start(t)
	b := c.session(slim)
	killSandbox := func() {
		pid := must(os.ReadFile(must(filepath.Glob(c.home.Path("sandboxes/*/pid")))[0]))
		check(t, syscall.Kill(must(strconv.Atoi(string(pid))), syscall.SIGKILL))
	}
	wait := b.begin(t.Context(), python("import time; print(1); time.sleep(600)"))
	killSandbox()
	e := must(wait())
	equal(t, "the cell that was running", fmt.Sprint(e.Status, " ", e.StateLost, " ", e.Error.Name), "crashed true SandboxCrashed")
	equal(t, "state_lost, said again", b.py("1").StateLost, false)

	eventually(t, "the dead one is removed", func() bool { return len(must(filepath.Glob(c.home.Path("sandboxes/*")))) == 1 })
	killSandbox()
	eventually(t, "the loss is noticed", func() bool { return must(c.Session(t.Context(), b.id)).State != api.Running })
	b.put("a", "")
	equal(t, "state_lost after a loss while idle", b.py("1").StateLost, true)
}

func TestDefaultLimits(t *testing.T) {
	c := start(t)
	b := c.session(slim)
	equal(t, "limits", must(c.Session(t.Context(), b.id)).Limits, api.Limits{CPUs: 1, MemoryBytes: 5 << 30, DiskBytes: 5 << 30, Processes: 256})
	b.gives("import shutil; shutil.disk_usage('.').total", "5368709120")
}

func TestMemoryLimitStopsTheCulprit(t *testing.T) {
	b := start(t).session(api.SessionOptions{Image: "slim", Limits: &api.LimitOptions{MemoryBytes: new(int64(256 << 20))}})
	b.py("kept = 5; open('k', 'w').write('1')")
	e := b.expect(api.StatusOutOfMemory, python("import time; xs = [time.sleep(0.005) or b'x' * 10**6 for _ in range(1000)]"))
	equal(t, "limit", *e.Limit, api.LimitMemory)
	contains(t, "the message", e.Error.Message, "limit 256 MiB")
	equal(t, "the peak is near the limit", e.Usage.PeakMemoryBytes > 200<<20 || len(cgroups.Gaps()) > 0, true)
	b.gives("kept", "5")

	b.expect(api.StatusOutOfMemory, bash(`python3 -c "b'x' * 10**9"`))
	b.gives("kept", "5")
	equal(t, "state_lost after one huge allocation", b.expect(api.StatusOutOfMemory, python("b'x' * 10**9")).StateLost, true)
	equal(t, "the file", b.get("k"), "1")
}

func TestDiskLimitCoversEveryPlaceOnDisk(t *testing.T) {
	b := start(t).session(api.SessionOptions{Image: "slim", Limits: &api.LimitOptions{DiskBytes: new(int64(32 << 20))}})
	for _, path := range []string{"big", "/tmp/big", "/var/tmp/big", "/dev/shm/big"} {
		contains(t, "stderr", b.expect(api.StatusError, bash("head -c 64M /dev/zero > "+path)).Stderr, "No space left")
		b.sh("rm " + path)
	}
	b.put("x", "old")
	_, err := b.Upload(t.Context(), b.id, "x", strings.NewReader(strings.Repeat("n", 40<<20)))
	refused(t, err, api.DiskFull, "disk_bytes")
	equal(t, "the old file", b.get("x"), "old")
	equal(t, "limit", *b.expect(api.StatusError, python("open('big', 'wb').write(bytes(64 << 20))")).Limit, api.LimitDisk)
	b.gives("1 + 1", "2")
}

func TestProcessLimitRefusesCleanly(t *testing.T) {
	b := start(t).session(api.SessionOptions{Limits: &api.LimitOptions{Processes: new(32), MemoryBytes: new(int64(512 << 20))}})
	b.gives("import numpy as np; float((np.ones((300, 300)) @ np.ones((300, 300)))[0, 0])", "300.0")
	e := b.expect(api.StatusError, python("import subprocess as s; ps = []\nfor _ in range(100): ps.append(s.Popen(['sleep', '600']))"))
	equal(t, "the error", e.Error.Name+" "+*e.Limit, "BlockingIOError processes")
	b.gives("16 < len(ps) <= 32", "True")
}

func TestTimeoutEndsAForkLoop(t *testing.T) {
	b := start(t).session(api.SessionOptions{Image: "slim", Limits: &api.LimitOptions{Processes: new(48)}})
	b.py("kept = 5")
	b.sh("tail -f /dev/null &")
	b.expect(api.StatusTimeout, within(2000, bash("f() { f | f & }; f; while :; do :; done")))
	b.gives("kept", "5")
	equal(t, "the earlier job's state", b.sh("ps -o state= -C tail"), "S\n")
	eventually(t, "only the shell is left", func() bool { return b.sh("pgrep -c bash") == "1\n" })
}

func TestCPULimitIsEnforcedOrNamed(t *testing.T) {
	b := start(t).session(api.SessionOptions{Image: "slim", Limits: &api.LimitOptions{CPUs: new(0.25)}})
	usage := b.py("import time; end = time.time() + 2\nwhile time.time() < end: pass").Usage
	for _, gap := range cgroups.Gaps() {
		if gap.Limit == "cpus" {
			contains(t, "doctor's report", newShell(t).run("doctor").stdout, `"cpus" cannot be enforced`)
			return
		}
	}
	// A busy machine can only lower this.
	if usage.CPUMS == 0 || usage.CPUMS > usage.WallMS*4/10 {
		t.Errorf("a quarter of a CPU used %d ms in %d", usage.CPUMS, usage.WallMS)
	}
}

func TestSessionsDrawDifferentRandomNumbers(t *testing.T) {
	c := start(t, func(cfg *config.Config) { cfg.Pool.Size = 2 })
	eventually(t, "the pool is full", func() bool { return must(c.Health(t.Context())).PoolReady == 2 })
	seen := map[string]bool{}
	// Two come from the pool, and two, being of another shape, straight from a template.
	for _, cpus := range []float64{1, 1, 2, 2} {
		b := c.session(api.SessionOptions{Limits: &api.LimitOptions{CPUs: &cpus}})
		const code = "import random, numpy, tempfile, uuid; print(random.random(), numpy.random.rand(), tempfile.mktemp(), uuid.uuid4())"
		for draw := range strings.FieldsSeq(b.py(code).Stdout + b.sh("echo $RANDOM-$RANDOM")) {
			equal(t, draw+" was drawn before", seen[draw], false)
			seen[draw] = true
		}
	}
	equal(t, "draws", len(seen), 20)
	eventually(t, "the pool is full again", func() bool { return must(c.Health(t.Context())).PoolReady == 2 })
}

func TestTheDataImageHasItsLibraries(t *testing.T) {
	b := start(t).session(api.SessionOptions{})
	b.gives(`
import dateutil, docx, img2pdf, joblib, mpmath, numpy, openpyxl, pdf2image, pdfplumber, PIL, pip, pptx, pyarrow, pypdf, pypdfium2
import pytz, requests, scipy.stats, seaborn, sklearn.linear_model, statsmodels.api, sympy, sys, tqdm, xlrd, xlsxwriter
import pandas as pd
from reportlab.pdfgen.canvas import Canvas
page = Canvas("a.pdf"); page.drawString(9, 9, "hello"); page.save()
frame = pd.DataFrame({"a": [1, 2]}); frame.to_excel("a.xlsx"); frame.to_parquet("a.parquet")
(sys.version[:4], pdfplumber.open("a.pdf").pages[0].extract_text(), len(pdf2image.convert_from_path("a.pdf")),
 int(pd.read_excel("a.xlsx").a.sum() + pd.read_parquet("a.parquet").a.sum()))`, "('3.11', 'hello', 1, 6)")
	equal(t, "the commands", b.sh(`set -e; git init -q r; echo 6*7 | bc > r/n; 7z a -tzip n.zip r/n >/dev/null; unzip -p n.zip; rg -l 42 r; fd -e zip; sqlite3 :memory: 'select 1'`), "42\nr/n\nn.zip\n1\n")
}
