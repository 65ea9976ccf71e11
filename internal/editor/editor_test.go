package editor

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/cubby/cubby/api"
)

// oneFile is a workspace in which every path is the same file.
type oneFile struct {
	Files
	text string
}

func (f *oneFile) Read(context.Context, string) ([]byte, error) { return []byte(f.text), nil }

func (f *oneFile) Write(_ context.Context, _ string, content []byte) (bool, error) {
	f.text = string(content)
	return true, nil
}

func apply(t *testing.T, text, request string) (string, api.EditResult, error) {
	t.Helper()
	var parsed api.EditRequest
	if err := json.Unmarshal([]byte(request), &parsed); err != nil {
		t.Fatal(err)
	}
	file := &oneFile{text: text}
	result, err := Apply(t.Context(), file, parsed, 10)
	return file.text, result, err
}

func TestChangesKeepTheRestOfTheFile(t *testing.T) {
	const replace, insert = `{"command": "str_replace", `, `{"command": "insert", `
	for _, c := range [][3]string{
		{"a\tb\nc", replace + `"old_str": "c", "new_str": "$1\\n"}`, "a\tb\n$1\\n"},
		{"a\nb\n", replace + `"old_str": "a\n"}`, "b\n"},
		{"\ufeffa\r\nb\r\n", replace + `"old_str": "a\nb", "new_str": "x\ny"}`, "\ufeffx\r\ny\r\n"},
		{"a\r\nb\r\nc\n", replace + `"old_str": "a\nb", "new_str": "x\ny"}`, "x\r\ny\r\nc\n"},
		{"caf\xe9\nb\n", replace + `"old_str": "b", "new_str": "c"}`, "caf\xe9\nc\n"},
		{"\ufeffa\r\n", insert + `"insert_line": 0, "insert_text": "top"}`, "\ufefftop\r\na\r\n"},
		{"a\nb", insert + `"insert_line": 1, "insert_text": "x\n"}`, "a\nx\nb"},
		{"a", insert + `"insert_line": 1, "insert_text": "x"}`, "a\nx"},
		{"", insert + `"insert_line": 0, "insert_text": "x"}`, "x\n"},
	} {
		if got, _, err := apply(t, c[0], c[1]); got != c[2] || err != nil {
			t.Errorf("%q with %s became %q (%v), want %q", c[0], c[1], got, err, c[2])
		}
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	for _, c := range [][3]string{
		{"aaa", `{"command": "str_replace", "old_str": "aa"}`, "more than once"},
		{"a", `{"command": "str_replace", "old_str": "b"}`, "is not in"},
		{"a", `{"command": "str_replace", "old_str": ""}`, "empty"},
		{"a", `{"command": "str_replace", "old_str": "a", "file_text": ""}`, "does not take it"},
		{"a\n", `{"command": "insert", "insert_line": 2, "insert_text": "x"}`, "to 1"},
		{"\xff\xfea\x00", `{"command": "insert", "insert_line": 0, "insert_text": "x"}`, "UTF-16"},
		{"a\x00", `{"command": "view"}`, "not text"},
		{"a\n", `{"command": "view", "view_range": [2, 3]}`, "view_range"},
		{"a\n", `{"command": "view", "view_range": [1]}`, "view_range"},
	} {
		if got, _, err := apply(t, c[0], c[1]); got != c[0] || api.CodeOf(err) != api.InvalidRequest || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q with %s became %q (%v), want an error with %q", c[0], c[1], got, err, c[2])
		}
	}
}

func TestViewsAreBounded(t *testing.T) {
	for text, want := range map[string]string{"": "", "1234\n6789\nabc\n": "1234\n6789\n", "1234\n6789abc\n": "1234\n", "ééééééééééé": "éééééééééé"} {
		if _, got, err := apply(t, text, `{"command": "view"}`); got.Content != want || got.Truncated != (text != want) || err != nil {
			t.Errorf("%q is shown as %+v (%v), want %q", text, got, err, want)
		}
	}
}
