package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cubby/cubby/api"
)

func TestAnyFileNameSurvives(t *testing.T) {
	b := start(t).session(slim)
	for _, name := range []string{"año 2030 (v2) #1 50%+.csv", "a?b=c&d", "-rf", "..data", "line\nbreak", `back\slash "q"`, "%2e%2e", "売上/e\u0301.txt"} {
		equal(t, "the path", b.put(name, name).Path, name)
		equal(t, "the content in Python", b.expect(api.StatusOK, api.Request{Code: "print(open(inputs).read(), end='')", Inputs: []byte(asJSON(name))}).Stdout, name)
		equal(t, "the download", b.get(name), name)
	}
	equal(t, "by its absolute path", b.get("/workspace/-rf"), "-rf")
	equal(t, "the listing", must(b.Files(t.Context(), b.id, "売上"))[0].Path, "売上/e\u0301.txt")
}

func changes(e api.Execution) string {
	var list []string
	for _, f := range e.Files {
		list = append(list, fmt.Sprint(f.Change, " ", f.Path, " ", f.SizeBytes))
	}
	return strings.Join(list, "; ")
}

func TestUploadsToALiveSessionTake(t *testing.T) {
	b := start(t).session(slim)
	b.put("d.csv", "1")
	equal(t, "the first read", b.sh("ls; cat d.csv"), "d.csv\n1")
	b.put("d.csv", "22")
	b.put("e.csv", "")
	e := b.expect(api.StatusOK, bash("ls; cat d.csv"))
	equal(t, "the second read", e.Stdout, "d.csv\ne.csv\n22")
	equal(t, "changes by uploads", changes(e), "")
	equal(t, "changes", changes(b.send(bash("echo 3 > d.csv"))), "modified d.csv 2")
}

func TestChangedFilesAreListed(t *testing.T) {
	b := start(t).session(slim)
	for _, step := range [][2]string{
		{"mkdir -p a/b; echo 1 > a/b/x; echo 22 > y; echo > tmp; rm tmp", "created a/b/x 2; created y 3"},
		{"cat y a/b/x", ""},
		{"echo 2 > a/b/x", "modified a/b/x 2"},
		{"mv a c", "deleted a/b/x 0; created c/b/x 2"},
		{"echo 3 >> c/b/x; rm y", "modified c/b/x 4; deleted y 0"},
		{"rm -r c", "deleted c/b/x 0"},
	} {
		equal(t, step[0], changes(b.send(bash(step[0]))), step[1])
	}
	equal(t, "a file left open", changes(b.py("f = open('log', 'w'); f.write('abc')")), "created log 3")
	e := b.py("for n in range(1010): open(f'{n:04}', 'w').close()")
	equal(t, "files listed and dropped", [2]int{len(e.Files), e.Truncated.Files}, [2]int{1000, 10})
	equal(t, "files over two pages", len(must(b.Files(t.Context(), b.id, ""))), 1011)
}

func TestAGibibyteStreamsBothWays(t *testing.T) {
	b := start(t).session(api.SessionOptions{Image: "slim", Limits: &api.LimitOptions{MemoryBytes: new(int64(256 << 20))}})
	sent, received := sha256.New(), sha256.New()
	growth := heapGrowth(func() {
		source := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 1<<30), sent)
		equal(t, "size", must(b.Upload(t.Context(), b.id, "in/new/x.bin", source)).SizeBytes, 1<<30)
		content := must(b.Download(t.Context(), b.id, "in/new/x.bin"))
		must(io.Copy(received, content))
		check(t, content.Close())
	})
	equal(t, "the hash", hex.EncodeToString(received.Sum(nil)), hex.EncodeToString(sent.Sum(nil)))
	if growth > 64<<20 {
		t.Errorf("the server's heap grew by %d MiB", growth>>20)
	}

	ctx, hangUp := context.WithCancel(t.Context())
	content := must(b.Download(ctx, b.id, "in/new/x.bin"))
	hangUp()
	_ = content.Close()
	check(t, b.DeleteFile(t.Context(), b.id, "in"))
	eventually(t, "the abandoned download has let go of the file", func() bool {
		return *b.py("import shutil; shutil.disk_usage('.').used < 1 << 20").Result == "True"
	})
}

func TestAnAbortedUploadLeavesTheOldFile(t *testing.T) {
	b := start(t).session(slim)
	b.put("x.bin", "old")
	half := io.MultiReader(strings.NewReader(strings.Repeat("n", 4<<20)), iotest.ErrReader(errors.New("cut")))
	if _, err := b.Upload(t.Context(), b.id, "x.bin", half); err == nil {
		t.Fatal("half an upload succeeded")
	}
	eventually(t, "the half is removed", func() bool { return b.sh("ls -A . /tmp") == ".:\nx.bin\n\n/tmp:\n.ipython\n.keep\n" })
	equal(t, "the file", b.get("x.bin"), "old")
}

func TestPathsCannotLeaveTheWorkspace(t *testing.T) {
	b := start(t).session(slim)
	b.sh("ln -s /etc out; ln -s /etc/passwd pw; ln -s /proc/1/fd/3 channel; ln -s loop loop; mkfifo pipe; mkdir d; echo in > d/f; ln -s d/f inside")
	files := "/v1/sessions/" + b.id + "/files/"
	for _, path := range []string{"../etc/passwd", "..%2Fetc%2Fpasswd", "%2e%2e/x", "/etc/passwd", "d/../../x", "out/passwd", "pw", "a%00b", "..", "pipe", "d", ""} {
		for _, method := range []string{http.MethodGet, http.MethodPut} {
			response, body := b.raw(method, files+path, "x")
			equal(t, method+" "+path, response.StatusCode, http.StatusBadRequest)
			contains(t, "the answer", body, `"invalid_request"`, "path: ")
		}
	}
	for _, path := range []string{"channel", "loop", "missing"} {
		if response, body := b.raw(http.MethodGet, files+path, ""); response.StatusCode/100 != 4 {
			t.Errorf("GET %s gave %d: %s", path, response.StatusCode, body)
		}
	}
	_, err := b.Files(t.Context(), b.id, "../..")
	refused(t, err, api.InvalidRequest, "dir: ")
	refused(t, b.DeleteFile(t.Context(), b.id, "out/hostname"), api.InvalidRequest, "out of the workspace")
	refused(t, b.DeleteFile(t.Context(), b.id, "."), api.InvalidRequest, "workspace itself")
	equal(t, "a link that stays inside", b.get("inside"), "in\n")
	check(t, b.DeleteFile(t.Context(), b.id, "out"))
	equal(t, "what the link led to", b.sh("cat /etc/hostname"), "cubby\n")
}

func TestEditor(t *testing.T) {
	b := start(t).session(slim)
	edit := func(request string) string {
		response, body := b.raw(http.MethodPost, "/v1/sessions/"+b.id+"/edit", request)
		return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(body))
	}
	contains(t, "create", edit(`{"command": "create", "path": "src/a.py", "file_text": "x = 1\ny = 1\n"}`), "200 ", `"is_file_update":false`)
	contains(t, "str_replace", edit(`{"command": "str_replace", "path": "src/a.py", "old_str": "y = 1", "new_str": "y = 2"}`), `"old_start":2`, `"lines":["-y = 1","+y = 2"]`)
	contains(t, "insert", edit(`{"command": "insert", "path": "/workspace/src/a.py", "insert_line": 0, "insert_text": "# top"}`), "200 ")
	contains(t, "view", edit(`{"command": "view", "path": "src/a.py", "view_range": [2, -1]}`), `"content":"x = 1\ny = 2\n"`, `"start_line":2,"num_lines":2,"total_lines":3`)
	contains(t, "view of a directory", edit(`{"command": "view", "path": "."}`), `"content":"src/\nsrc/a.py\n"`)
	contains(t, "two matches", edit(`{"command": "str_replace", "path": "src/a.py", "old_str": " = ", "new_str": ""}`), "400 ", "lines [2 3]")
	contains(t, "a missing file", edit(`{"command": "view", "path": "nope"}`), "404 ")
	contains(t, "outside", edit(`{"command": "create", "path": "/etc/x", "file_text": ""}`), "400 ")

	b.sh("chmod +x src/a.py")
	again := must(b.Edit(t.Context(), b.id, api.EditRequest{Command: "create", Path: "src/a.py", FileText: new("echo ran")}))
	equal(t, "is_file_update", *again.IsFileUpdate, true)
	equal(t, "the script, still executable", b.sh("src/a.py"), "ran\n")
}
