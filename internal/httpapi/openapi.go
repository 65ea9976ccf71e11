package httpapi

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/cubby/cubby/api"
)

var parameterDocs = map[string]string{
	"id":     "A session's id or name.",
	"path":   "Relative to /workspace. It may hold slashes.",
	"dir":    "Relative to /workspace, which is the default.",
	"cursor": "The next of the page before.",
	"limit":  "The most items in a page, from 1 to 1000.",
}

const eventsDoc = "With Accept: text/event-stream. The events are stdout and stderr (Text), display, tool_call (Call), " +
	"and last execution (Execution), or error (ErrorResponse) if the request failed after it began."

// describe makes the OpenAPI document from the routes and their Go types.
func describe(routes []route) *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	document := &huma.OpenAPI{
		OpenAPI:  "3.1.0",
		Info:     &huma.Info{Title: "Cubby", Version: "1", Description: "Runs model-written code in sandboxes. Clients must expect new fields and new values of enumerations."},
		Security: []map[string][]string{{"key": {}}},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
		},
	}
	content := func(t reflect.Type) map[string]*huma.MediaType {
		switch t {
		case nil:
			return nil
		case rawBytes:
			return map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
		}
		return map[string]*huma.MediaType{"application/json": {Schema: schemas.Schema(t, true, "Empty")}}
	}
	failure := &huma.Response{Description: "The request failed. Code that fails is a 200.", Content: content(reflect.TypeFor[api.ErrorResponse]())}
	content(reflect.TypeFor[api.Text]())

	for _, r := range routes {
		success := &huma.Response{Description: http.StatusText(r.status), Content: content(r.response)}
		if r.streams {
			success.Content["text/event-stream"] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Description: eventsDoc}}
		}
		operation := &huma.Operation{
			Method: r.method, Path: r.path, OperationID: r.id, Summary: r.summary, Parameters: parameters(r),
			Responses: map[string]*huma.Response{strconv.Itoa(r.status): success, "default": failure},
		}
		if r.request != nil && r.request != reflect.TypeFor[struct{}]() {
			operation.RequestBody = &huma.RequestBody{Content: content(r.request), Required: r.request != reflect.TypeFor[api.SessionOptions]()}
		}
		if r.public {
			operation.Security = []map[string][]string{{}}
		}
		document.AddOperation(operation)
	}
	openUpAnswers(schemas, routes)
	return document
}

func parameters(r route) (list []*huma.Param) {
	text := &huma.Schema{Type: huma.TypeString}
	for _, name := range []string{"id", "path"} {
		if strings.Contains(r.path, "{"+name+"}") {
			list = append(list, &huma.Param{Name: name, In: "path", Required: true, Description: parameterDocs[name], Schema: text})
		}
	}
	for _, name := range r.query {
		parameter := &huma.Param{Name: name, In: "query", Description: parameterDocs[name], Schema: text}
		if name == "limit" {
			parameter.Schema = &huma.Schema{Type: huma.TypeInteger}
		}
		list = append(list, parameter)
	}
	if r.method == http.MethodPost {
		list = append(list, &huma.Param{
			Name: "Idempotency-Key", In: "header", Schema: text,
			Description: "For 24 hours, a request with the same key is not carried out again, and gets the first one's answer.",
		})
	}
	return list
}

// openUpAnswers lets answers gain fields, and lets their optional objects be null, which huma cannot say of a $ref.
func openUpAnswers(schemas huma.Registry, routes []route) {
	isRequest := map[reflect.Type]bool{reflect.TypeFor[api.LimitOptions](): true}
	for _, r := range routes {
		isRequest[r.request] = true
	}
	for name, schema := range schemas.Map() {
		t := schemas.TypeFromRef("#/components/schemas/" + name)
		if isRequest[t] {
			continue
		}
		schema.AdditionalProperties = nil
		for _, f := range reflect.VisibleFields(t) {
			key := f.Tag.Get("json")
			if property := schema.Properties[key]; property != nil && property.Ref != "" && f.Type.Kind() == reflect.Pointer {
				schema.Properties[key] = &huma.Schema{AnyOf: []*huma.Schema{property, {Type: "null"}}}
			}
		}
	}
}
