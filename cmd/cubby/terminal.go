package main

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/client"
)

// terminal shows an execution as it happens: what the code says on stdout, and the rest on stderr.
type terminal struct {
	*spool
	midLine bool
}

func (t *terminal) show(event client.Event) {
	if event.Stdout != "" {
		t.print(os.Stdout, event.Stdout)
		t.midLine = !strings.HasSuffix(event.Stdout, "\n")
	}
	t.print(os.Stderr, event.Stderr)
	var text string
	if _, _, isChart := chartIn(event.Display); !isChart && json.Unmarshal(event.Display["text/plain"], &text) == nil {
		t.printLine(text)
	}
}

func (t *terminal) printLine(text string) {
	if t.midLine {
		text = "\n" + text
	}
	t.print(os.Stdout, text+"\n")
	t.midLine = false
}

func (t *terminal) note(format string, args ...any) { t.print(os.Stderr, noteText(format, args...)) }

func (t *terminal) conclude(result api.Execution, savesCharts bool) {
	if result.Result != nil {
		t.printLine(*result.Result)
	}
	for _, record := range result.Logs {
		// Other loggers write to stderr by themselves.
		if record.Logger == "sandbox" {
			t.print(os.Stderr, strings.TrimSpace(record.Level+" "+record.Message+" "+string(record.Fields))+"\n")
		}
	}
	if failure := result.Error; failure != nil && !isPlainExit(failure) {
		t.print(os.Stderr, failure.Traceback)
	}
	if result.StateLost && result.Status != api.StatusCrashed {
		t.note("the session's earlier variables are gone")
	}
	charts := 0
	for _, display := range result.Displays {
		if _, _, isChart := chartIn(display); isChart {
			charts++
		}
	}
	if charts > 0 && !savesCharts {
		t.note("the code drew %d chart(s); save them with --out DIR", charts)
	}
}

// isPlainExit reports whether the exit code says all that the error does.
func isPlainExit(failure *api.CodeError) bool {
	return failure.Name == "ExitCode" || failure.Name == "SystemExit" && strings.Trim(failure.Message, "-0123456789") == ""
}
