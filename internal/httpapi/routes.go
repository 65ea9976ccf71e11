package httpapi

import (
	"context"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strconv"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/session"
)

// route is both a handler and its entry in the OpenAPI document.
type route struct {
	method, path string
	id, summary  string
	query        []string
	request      reflect.Type // nil for no body
	response     reflect.Type
	status       int
	streams      bool // it answers in events, if asked to
	public       bool
	anyQuery     bool
	handle       func(http.ResponseWriter, *http.Request) error
}

// rawBytes marks a body that is a file's content.
var rawBytes = reflect.TypeFor[io.Reader]()

const (
	sessionPath = "/v1/sessions/{id}"
	filePath    = sessionPath + "/files/{path}"
)

func (h *Handler) routes() []route {
	m := h.sessions
	return []route{
		post(h, route{path: "/v1/execute", id: "executeOnce", summary: "Run code in a fresh sandbox", status: http.StatusOK, streams: true},
			func(ctx context.Context, _ string, request api.OneShotRequest, listen session.Listener) (api.Execution, error) {
				return m.ExecuteOnce(ctx, request, listen)
			}),
		post(h, route{path: "/v1/sessions", id: "createSession", summary: "Start a session", status: http.StatusCreated},
			func(ctx context.Context, _ string, options api.SessionOptions, _ session.Listener) (api.Session, error) {
				return m.Create(ctx, options)
			}),
		get(route{path: "/v1/sessions", id: "listSessions", summary: "List sessions, oldest first", query: []string{"cursor", "limit"}}, h.listSessions),
		get(route{path: sessionPath, id: "getSession", summary: "Describe a session"},
			func(r *http.Request) (api.Session, error) { return m.Get(r.PathValue("id")) }),
		remove(route{path: sessionPath, id: "deleteSession", summary: "End a session, and remove its variables and files"},
			func(r *http.Request) error { return m.Delete(r.Context(), r.PathValue("id")) }),
		post(h, route{path: sessionPath + "/execute", id: "execute", summary: "Run a cell, after those sent before it", status: http.StatusOK, streams: true}, m.Execute),
		post(h, route{path: sessionPath + "/interrupt", id: "interrupt", summary: "Stop the cell that is running", status: http.StatusOK},
			func(_ context.Context, id string, _ struct{}, _ session.Listener) (api.Interruption, error) {
				interrupted, err := m.Interrupt(id)
				return api.Interruption{Interrupted: interrupted}, err
			}),
		post(h, route{path: sessionPath + "/edit", id: "edit", summary: "View or change a text file", status: http.StatusOK},
			func(ctx context.Context, id string, request api.EditRequest, _ session.Listener) (api.EditResult, error) {
				return m.Edit(ctx, id, request)
			}),
		get(route{path: sessionPath + "/files", id: "listFiles", summary: "List a directory of the workspace", query: []string{"dir", "cursor", "limit"}}, h.listFiles),
		{
			method: http.MethodPut, path: filePath, id: "uploadFile", summary: "Write a file, all at once or not at all",
			request: rawBytes, response: reflect.TypeFor[api.File](), status: http.StatusOK, handle: h.upload,
		},
		{method: http.MethodGet, path: filePath, id: "downloadFile", summary: "Read a file", response: rawBytes, status: http.StatusOK, handle: h.download},
		remove(route{path: filePath, id: "deleteFile", summary: "Remove a file or a directory"},
			func(r *http.Request) error { return m.RemoveFile(r.Context(), r.PathValue("id"), r.PathValue("path")) }),
		get(route{path: "/healthz", id: "health", summary: "Check that the server is ready for work", public: true, anyQuery: true},
			func(*http.Request) (api.Health, error) {
				return api.Health{Status: "ok", PoolReady: m.PoolReady()}, nil
			}),
		{
			method: http.MethodGet, path: "/openapi.json", id: "openAPI", summary: "This document",
			response: reflect.TypeFor[map[string]any](), status: http.StatusOK, handle: h.serveDocument,
		},
	}
}

func get[Out any](r route, answer func(*http.Request) (Out, error)) route {
	r.method, r.status, r.response = http.MethodGet, http.StatusOK, reflect.TypeFor[Out]()
	r.handle = func(w http.ResponseWriter, request *http.Request) error {
		out, err := answer(request)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, out)
	}
	return r
}

func remove(r route, act func(*http.Request) error) route {
	r.method, r.status = http.MethodDelete, http.StatusNoContent
	r.handle = func(w http.ResponseWriter, request *http.Request) error {
		err := act(request)
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	}
	return r
}

// post gives every POST the same decoding, Idempotency-Key and streaming.
func post[In, Out any](h *Handler, r route, act func(ctx context.Context, id string, in In, listen session.Listener) (Out, error)) route {
	r.method, r.request, r.response = http.MethodPost, reflect.TypeFor[In](), reflect.TypeFor[Out]()
	r.handle = func(w http.ResponseWriter, request *http.Request) error {
		body, err := readBody(w, request)
		if err != nil {
			return err
		}
		var in In
		if err := decode(body, &in); err != nil {
			return err
		}
		answer := func(listen session.Listener) ([]byte, error) {
			return h.replays.once(request, body, r.status, func(ctx context.Context) ([]byte, error) {
				out, err := act(ctx, request.PathValue("id"), in, listen)
				if err != nil {
					return nil, err
				}
				return encode(out)
			})
		}
		if r.streams && wantsEvents(request) {
			return h.stream(w, answer)
		}
		out, err := answer(nil)
		if err == nil {
			writeBody(w, r.status, out)
		}
		return err
	}
	return r
}

func (h *Handler) listSessions(r *http.Request) (api.List[api.Session], error) {
	query := r.URL.Query()
	limit, err := pageSize(query)
	if err != nil {
		return api.List[api.Session]{}, err
	}
	return h.sessions.List(query.Get("cursor"), limit)
}

func (h *Handler) listFiles(r *http.Request) (api.List[api.File], error) {
	query := r.URL.Query()
	limit, err := pageSize(query)
	if err != nil {
		return api.List[api.File]{}, err
	}
	return h.sessions.ListFiles(r.Context(), r.PathValue("id"), query.Get("dir"), query.Get("cursor"), limit)
}

func (h *Handler) upload(w http.ResponseWriter, r *http.Request) error {
	body := patientReader{w, r.Body}
	file, err := h.sessions.Upload(r.Context(), r.PathValue("id"), r.PathValue("path"), body)
	if err != nil {
		if r.Header.Get("Expect") == "" {
			drain(body)
		}
		return err
	}
	return writeJSON(w, http.StatusOK, file)
}

func (h *Handler) download(w http.ResponseWriter, r *http.Request) error {
	cutShort := false
	err := h.sessions.Download(r.Context(), r.PathValue("id"), r.PathValue("path"), func(file api.File, content io.Reader) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.Name}))
		w.Header().Set("Content-Length", strconv.FormatInt(file.SizeBytes, 10))
		if r.Method != http.MethodHead {
			sent, _ := io.CopyBuffer(patientWriter{w}, content, make([]byte, 256<<10))
			cutShort = sent < file.SizeBytes
		}
		return nil
	})
	if cutShort {
		panic(http.ErrAbortHandler) // the only way left to say that this is not the whole file
	}
	return err
}

func (h *Handler) serveDocument(w http.ResponseWriter, _ *http.Request) error {
	document, err := h.document()
	if err == nil {
		writeBody(w, http.StatusOK, document)
	}
	return err
}
