// Package httpapi serves the HTTP API: it decodes, calls the session manager, and encodes.
package httpapi

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/session"
	"github.com/cubby/cubby/internal/store"
)

// stallTimeout ends a request whose client neither sends nor takes any bytes.
const stallTimeout = time.Minute

// Handler is the API.
type Handler struct {
	sessions *session.Manager
	replays  *replays
	keys     [][sha256.Size]byte
	log      *slog.Logger
	mux      *http.ServeMux
	document func() ([]byte, error)
}

// New serves the API to callers who send one of the keys.
func New(sessions *session.Manager, db *store.Store, keys []string, log *slog.Logger) *Handler {
	h := &Handler{sessions: sessions, replays: newReplays(db), log: log, mux: http.NewServeMux()}
	for _, key := range keys {
		h.keys = append(h.keys, sha256.Sum256([]byte(key)))
	}
	routes := h.routes()
	for _, route := range routes {
		h.mux.Handle(route.method+" "+strings.Replace(route.path, "{path}", "{path...}", 1), h.serve(route))
	}
	h.mux.Handle("/", h.serve(route{handle: noSuchRoute, anyQuery: true}))
	h.document = sync.OnceValues(func() ([]byte, error) { return json.Marshal(describe(routes)) })
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	keepFilePathWhole(r.URL)
	h.mux.ServeHTTP(w, r)
}

// keepFilePathWhole makes a file's path one segment. The mux would otherwise
// answer a .. or a // in it with a redirect to somewhere else.
func keepFilePathWhole(u *url.URL) {
	parts := strings.SplitN(u.EscapedPath(), "/", 6) // "", v1, sessions, id, files, path
	if len(parts) == 6 && parts[2] == "sessions" && parts[4] == "files" {
		parts[5] = strings.NewReplacer("/", "%2F", ".", "%2E").Replace(parts[5])
		u.RawPath = strings.Join(parts, "/")
	}
}

func noSuchRoute(_ http.ResponseWriter, r *http.Request) error {
	return api.Errorf(api.NotFound, "there is no route %.10s %.200q in this release; GET /openapi.json lists those that there are", r.Method, r.URL.Path)
}

func (h *Handler) serve(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		var err error
		if !route.public {
			err = h.authenticate(r)
		}
		if err == nil && !route.anyQuery {
			err = checkQuery(r, route.query)
		}
		if err == nil {
			err = route.handle(w, r)
		}
		if err != nil {
			WriteError(w, h.publicError(err))
		}
	})
}

func (h *Handler) authenticate(r *http.Request) error {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return api.Errorf(api.Unauthorized, "a key is required; send the header Authorization: Bearer KEY. The operator's key is CUBBY_OPERATOR_KEY, or else operator.key in the server's home")
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(key)))
	for _, known := range h.keys {
		if subtle.ConstantTimeCompare(sum[:], known[:]) == 1 {
			return nil
		}
	}
	return api.Errorf(api.Unauthorized, "this server does not know that key; check CUBBY_API_KEY, or the Authorization header")
}

// publicError logs what is not the caller's fault, and hides what is not the caller's business.
func (h *Handler) publicError(err error) *api.Error {
	known, ok := errors.AsType[*api.Error](err)
	if !errors.Is(err, context.Canceled) && (!ok || known.Code == api.Unavailable) {
		h.log.Error("a request failed", "error", err)
	}
	if !ok {
		return &api.Error{Code: api.Unavailable, Message: "the server could not complete the request; its log says why"}
	}
	return known
}

// WriteError answers with an error.
func WriteError(w http.ResponseWriter, failure *api.Error) {
	switch failure.Code {
	case api.Unauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case api.Overloaded:
		w.Header().Set("Retry-After", "1")
	}
	_ = writeJSON(w, failure.Code.HTTPStatus(), api.ErrorResponse{Error: *failure}) // it always encodes
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	body, err := encode(value)
	if err == nil {
		writeBody(w, status, body)
	}
	return err
}

func writeBody(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = patientWriter{w}.Write(body) // fails if the client has gone
}
