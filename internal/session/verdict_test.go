package session

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/wire"
)

func TestAGuestsAccountIsNotTakenOnTrust(t *testing.T) {
	huge := strings.Repeat("x", 1<<20)
	anything, err := compileContract(json.RawMessage("{}"))
	if err != nil {
		t.Fatal(err)
	}
	for name, outcome := range map[string]wire.Outcome{
		"a long result":    {Result: &huge},
		"a long error":     {ExitCode: -5, Limit: "patience", Error: &wire.Exception{Name: huge, Message: huge, Traceback: huge}},
		"a long death":     {Death: huge},
		"bad UTF-8":        {Output: json.RawMessage("\"\xff\"")},
		"a ruinous number": {Output: json.RawMessage("1e999999999")},
		"paths that escape": {Changes: []wire.Change{
			{Path: []byte("../x"), Change: api.Created}, {Path: []byte("/x"), Change: api.Created}, {Path: []byte("x"), Change: huge},
		}},
	} {
		e := newExecution(plan{outputBytes: 1024, contract: anything}, nil, api.Limits{}, nil, nil)
		for _, junk := range []string{"", "[]", "{}", "{\"text/plain\": \"\xff\"}", "{"} {
			e.output.add(wire.KindDisplay, []byte(junk))
		}
		var result api.Execution
		e.judge(&result, outcome)
		e.output.finish(&result, false)
		text, err := json.Marshal(result)
		sane := err == nil && utf8.Valid(text) && len(text) < 64<<10 && len(result.Files) == 0 && result.Limit == nil &&
			*result.ExitCode >= 0 && (*result.ExitCode == 0) == (result.Status == api.StatusOK) && len(result.Displays) == 1 &&
			!strings.Contains(string(result.Output), "e9")
		if !sane {
			t.Errorf("%s gave %.600s (%v)", name, text, err)
		}
	}
}
