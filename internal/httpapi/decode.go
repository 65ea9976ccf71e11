package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/jsonlimit"
	"github.com/cubby/cubby/internal/suggest"
)

const (
	maxBodyBytes    = 32 << 20
	defaultPageSize = 1000
	maxPageSize     = 1000
)

// plannedFields have a meaning in the API that this release does not carry out.
var plannedFields = []string{
	"tools", "policy", "client_tools", "views", "actor", "idle_ms", "lifetime_ms", "snapshot",
	"network", "resources", "limits.gpus", "atomic", "seed",
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.InvalidRequest, format, args...)
}

func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(patientReader{w, r.Body}, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		drain(patientReader{w, r.Body})
		return nil, api.Errorf(api.TooLarge, "the body is over the limit of 32 MiB; upload large data with PUT /v1/sessions/{id}/files/{path}")
	}
	if err != nil {
		return nil, invalid("the body could not be read: %v", err)
	}
	return body, nil
}

// drain takes some more of a body that is refused. Many clients read no answer until they have sent all.
func drain(body io.Reader) { _, _ = io.CopyN(io.Discard, body, 256<<20) }

// decode is strict: a field that would be ignored is an error.
func decode(body []byte, into any) error {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		body = []byte("{}")
	}
	if !utf8.Valid(body) {
		return invalid("the body is not UTF-8; encode it so, and send binary data as a file")
	}
	if err := jsonlimit.Check(body); err != nil {
		return invalid("the body %v", err)
	}
	err := json.Unmarshal(body, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return invalid("the body is not valid JSON: %v, at byte %d; send one JSON object", syntax, syntax.Offset)
	}
	if body[0] != '{' {
		return invalid("the body must be a JSON object, in braces")
	}
	return checkFields(body, reflect.TypeOf(into).Elem(), "", err != nil)
}

type field struct {
	kind     reflect.Type
	required bool
}

var fieldCache sync.Map

func fieldsOf(t reflect.Type) map[string]field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string]field)
	}
	fields := map[string]field{}
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			kind := f.Type
			if kind.Kind() == reflect.Pointer {
				kind = kind.Elem()
			}
			fields[name] = field{kind, options == ""}
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// checkFields finds a field that is unknown, missing or, if one is known to be, of the wrong type.
func checkFields(object []byte, t reflect.Type, prefix string, hasWrongType bool) error {
	var given map[string]json.RawMessage
	if json.Unmarshal(object, &given) != nil {
		return invalid("%s: it must be an object", strings.TrimSuffix(prefix, "."))
	}
	fields := fieldsOf(t)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		f, known := fields[name]
		switch {
		case !known:
			return unknownField(prefix, name, slices.Sorted(maps.Keys(fields)))
		case f.kind.Kind() == reflect.Struct:
			if err := checkFields(given[name], f.kind, prefix+name+".", hasWrongType); err != nil {
				return err
			}
		case hasWrongType && json.Unmarshal(given[name], reflect.New(f.kind).Interface()) != nil:
			return invalid("%s%s: it must be %s", prefix, name, describeKind(f.kind))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if value := given[name]; fields[name].required && (value == nil || string(value) == "null") {
			return invalid("%s%s: it is required; add it, as %s", prefix, name, describeKind(fields[name].kind))
		}
	}
	if hasWrongType && prefix == "" {
		return invalid("the body gives a field twice; give it once")
	}
	return nil
}

func unknownField(prefix, name string, known []string) error {
	if slices.Contains(plannedFields, prefix+name) {
		return invalid("%s%s: this option is not available in this release; leave it out", prefix, name)
	}
	nearest := suggest.Nearest(name, known)
	if i := slices.IndexFunc(known, func(k string) bool { return strings.HasPrefix(k, name+"_") }); i >= 0 {
		nearest = known[i] // the unit is missing, as in timeout for timeout_ms
	}
	if nearest != "" {
		return invalid("%s%.100s: there is no such field; did you mean %s%s?", prefix, name, prefix, nearest)
	}
	if len(known) == 0 {
		return invalid("%s%.100s: this route takes no such field; leave it out", prefix, name)
	}
	return invalid("%s%.100s: there is no such field; the fields are %s", prefix, name, strings.Join(known, ", "))
}

func describeKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	case reflect.Map:
		return "an object in which each value is " + describeKind(t.Elem())
	case reflect.Slice:
		return "an array in which each item is " + describeKind(t.Elem())
	}
	return "a whole number that fits in 64 bits"
}

func checkQuery(r *http.Request, known []string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query cannot be read: %v; percent-encode its values", err)
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return unknownField("?", name, known)
		}
	}
	return nil
}

func pageSize(query url.Values) (int, error) {
	if !query.Has("limit") {
		return defaultPageSize, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > maxPageSize {
		return 0, invalid("limit: give a whole number from 1 to %d", maxPageSize)
	}
	return limit, nil
}
