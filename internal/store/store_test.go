package store

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cubby/cubby/api"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestSessionsComeBackWholeUntilTheyEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cubby.db")
	now := time.UnixMilli(1_800_000_000_123).UTC()
	kept := Session{ID: "b", Name: "work", Sandbox: "box", StateLost: true, CreatedAt: now, ExpiresAt: now.Add(time.Hour), Settings: Settings{
		Image: api.Image{Name: "slim"}, Limits: api.Limits{CPUs: 0.5}, Env: map[string]string{"A": "'"}, Metadata: []byte(`{"n":12345678901234567890}`),
	}}
	ended := Session{ID: "a", Name: "work"}
	s := open(t, path)
	check(t, s.SaveSession(ended))
	check(t, s.EndSession("a", Expired, now))
	check(t, s.SaveSession(ended)) // a late write must not bring it back
	check(t, s.SaveSession(kept))
	check(t, s.Close())

	s = open(t, path)
	got, err := s.Sessions()
	check(t, err)
	if ending, _ := s.EndingOf("a"); !reflect.DeepEqual(got, []Session{kept}) || ending != Expired {
		t.Errorf("read %+v, and the ending %q", got, ending)
	}
}

func TestANewerDatabaseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cubby.db")
	check(t, open(t, path).exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`))
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "newer Cubby") {
		t.Errorf("opening it gave %v", err)
	}
}

func TestTrimmingKeepsTheNewestAnswersAndRemembersTheRest(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "cubby.db"))
	for i, key := range []string{"expired", "old", "new"} {
		check(t, s.SaveReplay(key, Replay{Status: 200, Body: []byte("123456")}, time.UnixMilli(int64(i))))
	}
	check(t, s.TrimReplays(time.UnixMilli(1), 10))
	expired, _ := s.Replay("expired")
	old, _ := s.Replay("old")
	newest, _ := s.Replay("new")
	if expired != nil || old.Status != 200 || len(old.Body) != 0 || len(newest.Body) != 6 {
		t.Errorf("kept %v, %v and %v", expired, old, newest)
	}
}
