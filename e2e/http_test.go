package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/cubby/cubby/api"
)

func TestEveryRouteButHealthNeedsTheKey(t *testing.T) {
	c := start(t)
	_, text := c.raw(http.MethodGet, "/openapi.json", "")
	var document struct{ Paths map[string]map[string]any }
	check(t, json.Unmarshal([]byte(text), &document))
	document.Paths["/local/stop"] = map[string]any{"post": nil}
	routes := 0
	for path, methods := range document.Paths {
		for method := range methods {
			routes++
			for _, header := range []string{"", "Bearer ", "Bearer wrong", "Basic " + operatorKey} {
				response, _ := c.raw(strings.ToUpper(method), regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "x"), "", "Authorization", header)
				equal(t, method+" "+path+" is refused", response.StatusCode == http.StatusUnauthorized, path != "/healthz")
			}
		}
	}
	equal(t, "routes", routes, 15)
}

func TestAnswersMatchTheOpenAPIDocument(t *testing.T) {
	b := start(t, withDemo(t)).session(slim)
	_, text := b.raw(http.MethodGet, "/openapi.json", "")
	compiler := jsonschema.NewCompiler()
	check(t, compiler.AddResource("cubby:openapi", must(jsonschema.UnmarshalJSON(strings.NewReader(text)))))
	const rich = `from servers.demo import echo\nfrom sandbox import log\nlog(1, a=2); display(echo([3])); open('f', 'w'); print('x' * 99999); 1/0`
	for _, call := range [][4]string{
		{"post", "/v1/execute", `{"code": "1", "image": "slim", "output_schema": {}}`, "200"},
		{"post", "/v1/sessions", `{"image": "slim", "metadata": {"a": 1}}`, "201"},
		{"get", "/v1/sessions", "", "200"},
		{"get", "/v1/sessions/{id}", "", "200"},
		{"post", "/v1/sessions/{id}/execute", `{"code": "` + rich + `"}`, "200"},
		{"post", "/v1/sessions/{id}/execute", `{}`, "default"},
		{"post", "/v1/sessions/{id}/interrupt", "", "200"},
		{"put", "/v1/sessions/{id}/files/{path}", "text", "200"},
		{"get", "/v1/sessions/{id}/files", "", "200"},
		{"post", "/v1/sessions/{id}/edit", `{"command": "view", "path": "a"}`, "200"},
		{"get", "/healthz", "", "200"},
	} {
		method, path, body, status := call[0], call[1], call[2], call[3]
		_, answer := b.raw(strings.ToUpper(method), strings.NewReplacer("{id}", b.id, "{path}", "a").Replace(path), body)
		pointer := strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(path)
		schema := must(compiler.Compile(fmt.Sprintf("cubby:openapi#/paths/%s/%s/responses/%s/content/application~1json/schema", pointer, method, status)))
		if err := schema.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(answer)))); err != nil {
			t.Errorf("%s %s: %v", method, path, err)
		}
	}
}

func TestBadRequestsNameTheFieldAndHarmNothing(t *testing.T) {
	b := start(t).session(slim)
	b.py("kept = 5")
	execute, edit := "POST /v1/sessions/"+b.id+"/execute", "POST /v1/sessions/"+b.id+"/edit"
	const create, once = "POST /v1/sessions", "POST /v1/execute"
	for _, bad := range []struct {
		route, body string
		code        api.Code
		mention     string
	}{
		{execute, `{"code": `, api.InvalidRequest, "not valid JSON"},
		{execute, `{"code": "1"} {}`, api.InvalidRequest, "not valid JSON"},
		{execute, `["1"]`, api.InvalidRequest, "JSON object"},
		{execute, `null`, api.InvalidRequest, "JSON object"},
		{execute, "{\"code\": \"\xff\"}", api.InvalidRequest, "UTF-8"},
		{execute, ``, api.InvalidRequest, "code: it is required"},
		{execute, `{"code": 1}`, api.InvalidRequest, "code: it must be a string"},
		{execute, `{"Code": "1"}`, api.InvalidRequest, "did you mean code?"},
		{execute, `{"code": "1", "timeout": 5}`, api.InvalidRequest, "did you mean timeout_ms?"},
		{execute, `{"code": "1", "timeout_ms": 0}`, api.InvalidRequest, "timeout_ms: 0 is out of range"},
		{execute, `{"code": "1", "timeout_ms": 1.5}`, api.InvalidRequest, "timeout_ms: it must be a whole number"},
		{execute, `{"code": "1", "language": "ruby"}`, api.InvalidRequest, "use python or bash"},
		{execute, `{"code": "1", "atomic": true}`, api.InvalidRequest, "atomic: this option is not available"},
		{execute, `{"code": "1", "files": {}}`, api.InvalidRequest, "files: "},
		{execute, `{"code": "1", "output_schema": {"type": 5}}`, api.InvalidRequest, "output_schema: "},
		{execute, `{"code": "1", "output_schema": {"$ref": "file:///etc/hostname"}}`, api.InvalidRequest, "within the schema"},
		{execute, `{"code": "1", "inputs": ` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`, api.InvalidRequest, "nested"},
		{execute, `{"code": "1", "inputs": ` + strings.Repeat("9", 5000) + `}`, api.InvalidRequest, "digits"},
		{execute, `{"code": "` + strings.Repeat("#", 2<<20) + `"}`, api.TooLarge, "code: "},
		{execute, strings.Repeat(" ", 33<<20), api.TooLarge, "32 MiB"},
		{create, `{"name": "a/b"}`, api.InvalidRequest, "name: "},
		{create, `{"name": "` + b.id + `"}`, api.InvalidRequest, "look like ids"},
		{create, `{"image": "ubuntu"}`, api.InvalidRequest, "choose data or slim"},
		{create, `{"env": {"A=B": ""}}`, api.InvalidRequest, "env: "},
		{create, `{"env": {"A": 1}}`, api.InvalidRequest, "env: it must be an object"},
		{create, `{"metadata": []}`, api.InvalidRequest, "metadata: "},
		{create, `{"limits": {"memory_bytes": -1}}`, api.InvalidRequest, "limits.memory_bytes: "},
		{create, `{"limits": {"memory": 1}}`, api.InvalidRequest, "did you mean limits.memory_bytes?"},
		{create, `{"limits": {"gpus": 1}}`, api.InvalidRequest, "not available"},
		{create, `{"network": {"allow": []}}`, api.InvalidRequest, "not available"},
		{once, `{"code": "1", "engine": "wasm"}`, api.InvalidRequest, "engine: "},
		{once, `{"code": "1", "files": {"../a": ""}}`, api.InvalidRequest, "out of the workspace"},
		{once, `{"code": "1", "files": {"a": "!"}}`, api.InvalidRequest, "base64"},
		{edit, `{"command": "undo", "path": "a"}`, api.InvalidRequest, "command: "},
		{edit, `{"command": "create", "path": "a"}`, api.InvalidRequest, "file_text: "},
		{"GET /v1/sessions?limit=0", "", api.InvalidRequest, "limit: "},
		{"GET /v1/sessions?cursor=x", "", api.InvalidRequest, "cursor: "},
		{"GET /v1/sessions?state=paused", "", api.InvalidRequest, "?state: "},
		{"GET /v1/sessions/nope", "", api.NotFound, "nope"},
		{"GET /v2/sessions", "", api.NotFound, "openapi.json"},
	} {
		method, path, _ := strings.Cut(bad.route, " ")
		response, text := b.raw(method, path, bad.body)
		var answer api.ErrorResponse
		check(t, json.Unmarshal([]byte(text), &answer))
		if response.StatusCode != bad.code.HTTPStatus() || answer.Error.Code != bad.code || !strings.Contains(answer.Error.Message, bad.mention) {
			t.Errorf("%s %.80s gave %d %.300s; want %s with %q", bad.route, bad.body, response.StatusCode, text, bad.code, bad.mention)
		}
	}
	b.gives("kept", "5")
	equal(t, "sandboxes", len(processesOf(b.home.Dir)), 1)
}

func TestIdempotencyKey(t *testing.T) {
	c := start(t)
	post := func(path, body, key string) string {
		response, text := c.raw(http.MethodPost, path, body, "Idempotency-Key", key)
		return fmt.Sprint(response.StatusCode, " ", text)
	}
	const options = `{"name": "s", "image": "slim"}`
	contains(t, "a failure", post("/v1/sessions/s/execute", `{"code": "n = 0"}`, "early"), "404 ")
	created := post("/v1/sessions", options, "create")
	contains(t, "the first create", created, "201 ")
	equal(t, "the second create", post("/v1/sessions", options, "create"), created)
	contains(t, "the failure, retried", post("/v1/sessions/s/execute", `{"code": "n = 0"}`, "early"), "200 ")

	const count = `{"code": "import time; time.sleep(0.3); n += 1; n"}`
	answers := make([]string, 4)
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() { answers[i] = post("/v1/sessions/s/execute", count, "count") })
	}
	all.Wait()
	c.restart()
	for _, answer := range answers {
		equal(t, "an answer", answer, post("/v1/sessions/s/execute", count, "count"))
	}
	box{c, "s"}.gives("n", "1")
	contains(t, "another request with the key", post("/v1/sessions/s/execute", `{"code": "2"}`, "count"), "409 ")
}
