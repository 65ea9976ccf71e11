package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cubby/cubby/api"
)

func TestNamesStandForIDs(t *testing.T) {
	c := start(t)
	options := api.SessionOptions{Name: "work", Image: "slim", Metadata: []byte(`{"id":12345678901234567890}`)}
	b := c.session(options)
	b.py("x = 1")
	box{c, "work"}.gives("x", "1")
	session := must(c.Session(t.Context(), "work"))
	equal(t, "the session", fmt.Sprint(session.ID, session.State, string(session.Metadata)), fmt.Sprint(b.id, api.Running, string(options.Metadata)))
	contains(t, "the digest", session.Image.Digest, "sha256:")
	_, err := c.CreateSession(t.Context(), options)
	refused(t, err, api.Conflict, "work")

	check(t, c.DeleteSession(t.Context(), "work"))
	check(t, c.DeleteSession(t.Context(), b.id))
	equal(t, "sandboxes after the delete", len(processesOf(c.home.Dir)), 0)
	_, err = c.Execute(t.Context(), b.id, python("x"))
	refused(t, err, api.NotFound, "was deleted")
	refused(t, c.DeleteSession(t.Context(), "never"), api.NotFound)
	c.session(options).raises("x", "NameError")
}

func TestDeleteEndsRunningAndQueuedCells(t *testing.T) {
	b := start(t).session(slim)
	running := b.begin(t.Context(), python("print(1); sum(range(10**12))"))
	queued := make(chan error)
	go func() {
		_, err := b.Execute(t.Context(), b.id, python("1"))
		queued <- err
	}()
	check(t, b.DeleteSession(t.Context(), b.id))
	_, err := running()
	refused(t, err, api.NotFound, "deleted")
	refused(t, <-queued, api.NotFound, "deleted")
}

func TestManySessionsAtOnce(t *testing.T) {
	c := start(t)
	var all sync.WaitGroup
	for n := range 8 {
		all.Go(func() {
			id := must(c.CreateSession(t.Context(), slim)).ID
			must(c.Execute(t.Context(), id, python(fmt.Sprint("mine = ", n))))
			equal(t, "mine", *must(c.Execute(t.Context(), id, python("mine"))).Result, fmt.Sprint(n))
		})
	}
	all.Wait()
	_, page := c.raw(http.MethodGet, "/v1/sessions?limit=5", "")
	_, cursor, _ := strings.Cut(page, `"next":"`)
	_, rest := c.raw(http.MethodGet, "/v1/sessions?cursor="+strings.TrimRight(cursor, "\"}\n"), "")
	equal(t, "the pages", [2]int{strings.Count(page, `"id"`), strings.Count(rest, `"id"`)}, [2]int{5, 3})
	contains(t, "the last page", rest, `"next":null`)
}

func TestSessionsSurviveRestarts(t *testing.T) {
	c := start(t, withDemo(t))
	b := c.session(slim)
	ephemeral := c.session(api.SessionOptions{Image: "slim", Ephemeral: true})
	b.py("import random; from servers.demo import echo; random.seed(8); draws = []; log = open('log', 'w')")
	b.sh("cd /tmp; (while sleep 0.05; do echo >> tick; done) &")
	for range 3 {
		b.py("draws.append(echo(random.random())); print('line', file=log)")
		c.restart()
		equal(t, "state", must(c.Session(t.Context(), b.id)).State, api.Paused)
		equal(t, "processes while paused", len(processesOf(c.home.Dir)), 0)
	}
	equal(t, "the file", b.get("log"), "line\nline\nline\n")
	e := b.py("r = random.Random(8); draws == [r.random() for _ in range(3)]")
	equal(t, "the draws go on, and state_lost", fmt.Sprint(*e.Result, e.StateLost), "Truefalse")
	equal(t, "the shell and its job", b.sh("rm -f tick; until [ -e tick ]; do sleep 0.05; done; pwd"), "/tmp\n")
	equal(t, "checkpoints left", len(must(os.ReadDir(c.home.Path("paused")))), 0)
	_, err := c.Session(t.Context(), ephemeral.id)
	refused(t, err, api.NotFound)
}

func TestStoppingInterruptsACellAndKeepsItsSession(t *testing.T) {
	c := start(t)
	b := c.session(slim)
	wait := b.begin(t.Context(), python("import time; x = 1; print(1); time.sleep(600)"))
	c.restart()
	equal(t, "status", must(wait()).Status, api.StatusInterrupted)
	b.gives("x", "1")
}

func TestADamagedCheckpointIsNotRestored(t *testing.T) {
	c := start(t)
	b := c.session(slim)
	b.py("x = 1")
	c.stop()
	path := filepath.Join(c.home.Path("paused"), b.id, "pages.img")
	pages := must(os.ReadFile(path))
	pages[len(pages)/2] ^= 1
	check(t, os.WriteFile(path, pages, 0o600))
	c.serve()
	e := b.py("'x' in globals()")
	equal(t, "x is there, and state_lost", fmt.Sprint(*e.Result, e.StateLost), "Falsetrue")
}

func TestAnExpiredSessionSaysSo(t *testing.T) {
	c := start(t)
	b := c.session(slim)
	c.stop()
	db := must(sql.Open("sqlite", c.home.Path("cubby.db")))
	must(db.Exec("UPDATE sessions SET expires_at = 1"))
	check(t, db.Close())
	c.serve()
	_, err := c.Execute(t.Context(), b.id, python("1"))
	refused(t, err, api.SessionExpired)
	equal(t, "checkpoints left", len(must(os.ReadDir(c.home.Path("paused")))), 0)
}
