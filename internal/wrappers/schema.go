package wrappers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 128
)

// An object is a JSON object that remembers the order of its keys, which
// decides the order of positional parameters. A nil object reads as empty.
type object struct {
	keys   []string
	values map[string]any // *object, []any, string, json.Number, bool or nil
}

func (o *object) lookup(key string) (value any, found bool) {
	if o == nil {
		return nil, false
	}
	value, found = o.values[key]
	return value, found
}

// member returns the value of key, or the zero T if it is absent or of another kind.
func member[T any](o *object, key string) T {
	value, _ := o.lookup(key)
	typed, _ := value.(T)
	return typed
}

// parseSchema returns nil for a schema that is absent or allows anything.
func parseSchema(raw json.RawMessage) (*object, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	if len(raw) > maxSchemaBytes {
		return nil, errors.New("is larger than 1 MiB")
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	value, err := decodeValue(decoder, 0)
	if err != nil || value == nil || value == true {
		return nil, err
	}
	schema, ok := value.(*object)
	if !ok {
		return nil, errors.New("is not a JSON object")
	}
	return schema, nil
}

func decodeValue(decoder *json.Decoder, depth int) (any, error) {
	if depth > maxSchemaDepth {
		return nil, fmt.Errorf("is nested more than %d deep", maxSchemaDepth)
	}
	token, err := decoder.Token()
	if err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	if token != json.Delim('{') && token != json.Delim('[') {
		return token, nil
	}
	items := []any{}
	for decoder.More() {
		item, err := decodeValue(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	if token == json.Delim('[') {
		return items, nil
	}
	o := &object{values: map[string]any{}}
	for i := 0; i+1 < len(items); i += 2 {
		key, _ := items[i].(string)
		if _, repeated := o.values[key]; !repeated {
			o.keys = append(o.keys, key)
		}
		o.values[key] = items[i+1]
	}
	return o, nil
}

// resolve follows the $ref of schema within root. Anything elsewhere gives
// nil, and is never fetched.
func resolve(root, schema *object) *object {
	pointer, local := strings.CutPrefix(member[string](schema, "$ref"), "#")
	pointer, err := url.PathUnescape(pointer)
	steps := strings.Split(pointer, "/")
	if !local || err != nil || steps[0] != "" {
		return nil
	}
	var at any = root
	for _, step := range steps[1:] {
		switch container := at.(type) {
		case *object:
			at, _ = container.lookup(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(container) {
				return nil
			}
			at = container[i]
		default:
			return nil
		}
	}
	target, _ := at.(*object)
	return target
}

// A property is one named member of an object schema.
type property struct {
	name     string
	schema   *object
	required bool
}

// A record is the properties of an object schema and of those it is composed of.
type record struct {
	properties []property
	// declared is whether any part has "properties", even an empty one.
	declared bool
	// open and closed are whether any part expressly allows or forbids other names.
	open, closed bool
}

func recordOf(root, schema *object) record {
	var r record
	position := map[string]int{}
	add := func(name string) *property {
		if _, found := position[name]; !found {
			position[name] = len(r.properties)
			r.properties = append(r.properties, property{name: name})
		}
		return &r.properties[position[name]]
	}
	visited := map[*object]bool{}
	var visit func(part *object, binding bool, depth int)
	visit = func(part *object, binding bool, depth int) {
		if part == nil || visited[part] || depth > maxTypeDepth {
			return
		}
		visited[part] = true
		if properties := member[*object](part, "properties"); properties != nil {
			r.declared = true
			for _, name := range properties.keys {
				p, own := add(name), member[*object](properties, name)
				switch {
				case p.schema == nil:
					p.schema = own
				case !binding && own != nil: // alternatives disagree, as on a discriminator
					p.schema = &object{values: map[string]any{"anyOf": []any{p.schema, own}, "description": member[string](p.schema, "description")}}
				}
			}
		}
		others, stated := part.lookup("additionalProperties")
		r.closed = r.closed || others == false
		r.open = r.open || stated && others != false || member[*object](part, "patternProperties") != nil

		visit(resolve(root, part), binding, depth+1)
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			for _, branch := range member[[]any](part, keyword) {
				sub, _ := branch.(*object)
				visit(sub, binding && keyword == "allOf", depth+1)
			}
		}
		for _, name := range member[[]any](part, "required") {
			if name, ok := name.(string); ok && binding {
				add(name).required = true
			}
		}
	}
	visit(schema, true, 0)
	return r
}
