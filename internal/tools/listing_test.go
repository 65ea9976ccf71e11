package tools

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// listing starts a gateway whose server answers each cursor with a page.
func listing(t *testing.T, page func(cursor string) string) *rig {
	return start(t, serve(t, script{"tools/list": func(w http.ResponseWriter, q request) {
		q.answer(w, `"result":`+page(q.Params.Cursor))
	}}))
}

func (r *rig) mounted() string { return strings.Join(slices.Sorted(maps.Keys(r.files())), " ") }

func TestEveryPageIsRead(t *testing.T) {
	pages := map[string]string{
		"":  `{"tools":[{"name":"a"},{"name":"b"}],"nextCursor":"2"}`,
		"2": `{"tools":[{"name":"c"},{"name":"d"}],"nextCursor":"3"}`,
		"3": `{"tools":[{"name":"e"}],"nextCursor":null}`,
	}
	r := listing(t, func(cursor string) string { return pages[cursor] })
	equal(t, r.mounted(), "__init__.py demo/ demo/__init__.py demo/a.py demo/b.py demo/c.py demo/d.py demo/e.py")
}

func TestACursorThatNeverAdvances(t *testing.T) {
	r := listing(t, func(string) string { return `{"tools":[{"name":"a"}],"nextCursor":"same"}` })
	equal(t, r.mounted(), "__init__.py demo/ demo/__init__.py demo/a.py")
	contains(t, r.logged.String(), "repeated a cursor")
}

func TestAListWithNoEndIsCut(t *testing.T) {
	r := listing(t, func(cursor string) string {
		n, _ := strconv.Atoi(cursor) // the first is ""
		return fmt.Sprintf(`{"tools":[{"name":"a"}],"nextCursor":"%d"}`, n+1)
	})
	equal(t, r.mounted(), "__init__.py demo/ demo/__init__.py demo/a.py")
	contains(t, r.logged.String(), "too long, and was cut")
}

func TestOneBadEntryDoesNotCostTheOthers(t *testing.T) {
	r := listing(t, func(string) string {
		return `{"tools":[null, {"name":7}, {"name":"a","description":7,"inputSchema":"?"},
			{"name":"../b","inputSchema":{"properties":{"z":{},"y":{}},"required":["y","z"]}}]}`
	})
	equal(t, r.mounted(), "__init__.py demo/ demo/__init__.py demo/a.py demo/b.py")
	contains(t, r.files()["demo/b.py"], "def b(z: Any, y: Any)")
	contains(t, r.logged.String(), "without a usable name")
	contains(t, r.logged.String(), "mounted without full types")
}

func TestANullEntryAloneDoesNotCostTheOthers(t *testing.T) {
	r := listing(t, func(string) string { return `{"tools":[null, {"name":"a"}]}` })
	equal(t, r.mounted(), "__init__.py demo/ demo/__init__.py demo/a.py")
}

func TestAServerWithNoToolsIsAnEmptyPackage(t *testing.T) {
	r := start(t, serve(t, script{"tools/list": func(w http.ResponseWriter, q request) {
		q.answer(w, `"error":{"code":-32601,"message":"no such method"}`)
	}}))
	equal(t, r.mounted(), "__init__.py demo/ demo/__init__.py")
	contains(t, r.logged.String(), "MCP server connected")
}
