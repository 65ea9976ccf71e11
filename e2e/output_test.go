package e2e

import (
	"bytes"
	"encoding/json"
	"image/png"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/client"
)

// heapGrowth is how far the heap of this process, which is the server's, rises during work.
func heapGrowth(work func()) int64 {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	debug.FreeOSMemory()
	base, done, peak := heap(), make(chan struct{}), make(chan int64)
	go func() {
		highest := base
		for {
			select {
			case <-time.After(20 * time.Millisecond):
				highest = max(highest, heap())
			case <-done:
				peak <- highest
				return
			}
		}
	}()
	func() { defer close(done); work() }()
	return <-peak - base
}

func TestOneBigPrintIsBounded(t *testing.T) {
	b := start(t).session(slim)
	var e api.Execution
	var streamed strings.Builder
	growth := heapGrowth(func() {
		code := "print('HEAD')\nfor i in range(10**6): print(i, '-'*90)\nraise KeyError('TAIL')"
		e = must(b.Stream(t.Context(), b.id, within(600_000, python(code)), func(event client.Event) { streamed.WriteString(event.Stdout) }))
	})
	const printed = 5 + 5_888_890 + 92*1_000_000
	last := "999999 " + strings.Repeat("-", 90) + "\n"
	for what, text := range map[string]string{"stdout": e.Stdout, "the stream": streamed.String()} {
		equal(t, what+" has head and tail", strings.HasPrefix(text, "HEAD\n0 ") && strings.HasSuffix(text, last), true)
	}
	if kept := printed - e.Truncated.StdoutBytes; len(e.Stdout) > 64<<10 || kept < 63<<10 || kept > int64(len(e.Stdout)) || streamed.Len() > 2<<20 {
		t.Errorf("stdout has %d bytes, %d are said to be kept, and %d were streamed", len(e.Stdout), kept, streamed.Len())
	}
	equal(t, "the error", e.Error.Name+" "+e.Error.Message, "KeyError 'TAIL'")
	if growth > 40<<20 {
		t.Errorf("the server's heap grew by %d MiB", growth>>20)
	}
	contains(t, "stdout", e.Stdout, "/tmp/cubby/stdout.txt")
	equal(t, "the spill file", b.sh("grep -c '^123456 ' /tmp/cubby/stdout.txt; stat -c %s /tmp/cubby/stdout.txt"), "1\n16777216\n")
}

func TestResultHasItsOwnChannel(t *testing.T) {
	b := start(t).session(slim)
	e := b.py("print('z'*400_000, end='')\n{'total': 12}")
	equal(t, "result", *e.Result, "{'total': 12}")
	equal(t, "the cut is flagged", e.Truncated.StdoutBytes > 0, true)

	e = b.py("'<' + 'z'*400_000 + '>'")
	equal(t, "a long result is cut", len(*e.Result) < 65<<10 && e.Truncated.ResultBytes > 0, true)
	contains(t, "result", *e.Result, "'<zzz", "zzz>'")
	equal(t, "truncated, with nothing cut", b.py("1").Truncated, nil)
}

func TestCharactersSplitAcrossReads(t *testing.T) {
	b := start(t).session(slim)
	const code = `import os, time; b = "ñ".encode(); os.write(1, b[:1]); time.sleep(.2); os.write(1, b[1:] + b"\xff")`
	var streamed string
	e := must(b.Stream(t.Context(), b.id, python(code), func(event client.Event) { streamed += event.Stdout }))
	equal(t, "stdout", e.Stdout, "ñ\ufffd")
	equal(t, "the stream", streamed, "ñ\ufffd")
	for _, pad := range []string{"", "a", "aa"} {
		out := b.py("print('" + pad + "' + '売' * 100_000 + '" + pad + "')").Stdout
		equal(t, "a cut splits a character", strings.ContainsRune(out, utf8.RuneError), false)
	}
}

func TestOutputIsStreamedAsItComes(t *testing.T) {
	b := start(t, withDemo(t)).session(slim)
	// The cell cannot end until the first event has been heard.
	const code = `import os, sys, time
from servers.demo import echo
print("ready")
while not os.path.exists("go"): time.sleep(0.01)
print("warn", file=sys.stderr); display(1); echo(2)`
	var heard []string
	must(b.Stream(t.Context(), b.id, python(code), func(event client.Event) {
		switch {
		case event.Stdout != "":
			b.put("go", "")
		case event.Call != nil:
			heard = append(heard, event.Call.Name+" "+event.Call.Status)
		case event.Display != nil:
			heard = append(heard, asJSON(event.Display))
		default:
			heard = append(heard, event.Stderr)
		}
	}))
	contains(t, "the events", strings.Join(heard, "|"), "warn\n|"+`{"text/plain":"1"}`, "demo.echo ok")
}

func TestErrorsAModelCanUse(t *testing.T) {
	b := start(t).session(api.SessionOptions{})
	syntax := b.raises("a = 1\nb = (a +", "SyntaxError")
	contains(t, "the traceback", syntax.Traceback, "line 2", "b = (a +", "never closed")
	b.py(`def h(): return {}["qty"]`)
	equal(t, "the traceback", b.raises("h()", "KeyError").Traceback, `Traceback (most recent call last):
  File "<cell-3>", line 1, in <module>
    h()
  File "<cell-2>", line 1, in h
    def h(): return {}["qty"]
KeyError: 'qty'
`)
	for code, name := range map[string]string{
		"import pandas as pd; pd.DataFrame()['qty']": "KeyError", "def r(): r()\nr()": "RecursionError", "\n\n!true\n1/0": "ZeroDivisionError",
	} {
		traceback := b.raises(code, name).Traceback
		lacks(t, "the traceback", traceback, "\x1b", "/opt/cubby", "IPython", "^^^")
		if strings.Count(traceback, "\n") > 12 {
			t.Errorf("the traceback is long:\n%s", traceback)
		}
	}
	contains(t, "the traceback", b.raises("\n\n!true\n1/0", "ZeroDivisionError").Traceback, "line 4")
	b.raises("class Bad(Exception):\n  def __str__(self): raise self\nraise Bad()", "Bad")
}

func TestMissingValuesEncode(t *testing.T) {
	b := start(t).session(api.SessionOptions{})
	e := b.expect(api.StatusOK, api.Request{
		Code:         `import pandas as pd; df = pd.DataFrame({"v": [1.5, float("nan"), float("-inf")], "d": pd.to_datetime(["2030-01-02", None, None])}); display(df); df`,
		OutputSchema: json.RawMessage("{}"),
	})
	equal(t, "stderr", e.Stderr, "")
	equal(t, "output", string(e.Output), `[{"v":1.5,"d":"2030-01-02T00:00:00"},{"v":null,"d":null},{"v":"-Infinity","d":null}]`)
	contains(t, "result", *e.Result, "NaN", "-inf", "NaT")
	contains(t, "the display", string(e.Displays[0]["text/html"]), "table")

	output := func(code string) string {
		e := b.send(api.Request{Code: code, OutputSchema: json.RawMessage("{}")})
		if e.Error != nil {
			return e.Error.Name
		}
		return string(e.Output) + e.Stderr
	}
	for code, want := range map[string]string{
		"pd.Series([2021, 2023, 2023]).value_counts()":          `{"2023":2,"2021":1}`,
		"pd.Series([5, 6])":                                     "[5,6]",
		"pd.DataFrame({'y': [7], 'v': [1]}).groupby('y').sum()": `[{"y":7,"v":1}]`,
		"pd.DataFrame({'y': [7]}).set_index('y', drop=False)":   `[{"y":7}]`,
		"pd.concat([df, df], axis=1)":                           "OutputContractError",
		"{1: 2, '1': 3}":                                        "OutputContractError",
	} {
		equal(t, code, output(code), want)
	}
}

// charts returns the PNGs of an execution, which must all decode.
func charts(t *testing.T, e api.Execution) (pictures [][]byte) {
	t.Helper()
	for _, display := range e.Displays {
		var picture []byte
		if json.Unmarshal(display["image/png"], &picture) == nil {
			must(png.Decode(bytes.NewReader(picture)))
			pictures = append(pictures, picture)
		}
	}
	return pictures
}

func TestChartsArriveOnceAsImages(t *testing.T) {
	c := start(t)
	b := c.session(api.SessionOptions{})
	b.py("import matplotlib.pyplot as plt, pandas as pd")
	for _, step := range []struct {
		code   string
		charts int
	}{
		{`plt.bar(["n", "s"], [4, 9], yerr=[1, 2]); plt.show()`, 1},
		{"plt.plot([1, 2]); plt.show()", 1},
		{"x = 2 + 2", 0},
		{"pd.Series([3, 1, 2]).plot()", 1},
		{"plt.hist([1, 2])", 1},
		{"fig, ax = plt.subplots(); ax.plot([1]); fig", 1},
		{"fig", 1},
		{"%matplotlib inline\nplt.plot([1]); plt.figure(); plt.plot([2]);", 2},
	} {
		e := b.py(step.code)
		equal(t, step.code+": charts", len(charts(t, e)), step.charts)
		equal(t, step.code+": result", e.Result, nil)
		equal(t, step.code+": text", e.Stdout+e.Stderr, "")
	}

	const falling = "import matplotlib.pyplot as plt; plt.plot([9, 1]); plt.show()"
	b.expect(api.StatusError, python("plt.plot([1, 2]); 1/0"))
	alone := charts(t, c.session(api.SessionOptions{}).py(falling))
	equal(t, "the chart is as in a new session", bytes.Equal(charts(t, b.py(falling))[0], alone[0]), true)

	e := b.py(`plt.plot([1]); plt.savefig("c.png"); plt.close()`)
	equal(t, "displays", len(e.Displays), 0)
	equal(t, "the new file", e.Files[0].Path+" "+e.Files[0].Change, "c.png created")
	equal(t, "a picture as the last expression", len(charts(t, b.py("from PIL import Image; Image.open('c.png')"))), 1)
}

func TestChartsCanBeLabelledInTheMainScripts(t *testing.T) {
	b := start(t).session(api.SessionOptions{})
	const label = `plt.title("销售 売上 매출 مبيعات बिक्री বিক্রয় விற்பனை ยอดขาย Продажи Πωλήσεις מכירות ሽያጭ"); plt.savefig("t.png"); plt.savefig("t.pdf")`
	equal(t, "stderr in a cell", b.py("import seaborn, matplotlib.pyplot as plt; seaborn.set_theme()\n"+label).Stderr, "")
	b.put("script.py", "import matplotlib; matplotlib.use('Agg'); import matplotlib.pyplot as plt\n"+label)
	equal(t, "warnings in a script", b.sh("python script.py 2>&1"), "")
	// Shows that a missing glyph would have been heard.
	contains(t, "stderr", b.py(`plt.title("\U00013000"); plt.show()`).Stderr, "missing from font")
}
