package wrappers

import (
	"slices"
	"strconv"
	"strings"
)

// Beyond these bounds a type becomes Any, which keeps files short and makes
// schemas that refer to themselves, or multiply, harmless.
const (
	maxTypeDepth    = 16
	maxTypeNodes    = 200
	maxLiterals     = 50
	maxLiteralBytes = 200
)

// annotation returns the Python type of schema.
func annotation(root, schema *object) string {
	return (&typeWriter{root: root}).write(schema)
}

// shape is annotation for people: it spells out objects as {"id": int, "note"?: str}.
func shape(root, schema *object) string {
	return (&typeWriter{root: root, showFields: true}).write(schema)
}

type typeWriter struct {
	root       *object
	showFields bool
	enclosing  []*object
	nodes      int
}

func (w *typeWriter) write(value any) string {
	members := w.union(value)
	if len(members) == 0 || slices.Contains(members, "Any") {
		return "Any"
	}
	var distinct []string
	for _, m := range members {
		if m != "None" && !slices.Contains(distinct, m) {
			distinct = append(distinct, m)
		}
	}
	if slices.Contains(members, "None") {
		distinct = append(distinct, "None")
	}
	return strings.Join(distinct, " | ")
}

// union returns the alternatives that a schema allows.
func (w *typeWriter) union(value any) []string {
	schema, _ := value.(*object)
	w.nodes++
	if schema == nil || w.nodes > maxTypeNodes || len(w.enclosing) >= maxTypeDepth || slices.Contains(w.enclosing, schema) {
		return []string{"Any"}
	}
	w.enclosing = append(w.enclosing, schema)
	defer func() { w.enclosing = w.enclosing[:len(w.enclosing)-1] }()

	members := w.alternatives(schema)
	if member[bool](schema, "nullable") { // OpenAPI's spelling
		members = append(members, "None")
	}
	return members
}

func (w *typeWriter) alternatives(schema *object) []string {
	if literal, ok := literalType(schema); ok {
		return []string{literal}
	}
	if _, found := schema.lookup("$ref"); found {
		return w.union(resolve(w.root, schema))
	}
	var members []string
	for _, name := range typeNames(schema) {
		members = append(members, w.named(name, schema))
	}
	if len(members) > 0 {
		return members
	}
	for _, branch := range slices.Concat(member[[]any](schema, "anyOf"), member[[]any](schema, "oneOf")) {
		members = append(members, w.union(branch)...)
	}
	if len(members) > 0 {
		return members
	}
	parts := member[[]any](schema, "allOf")
	if len(parts) > 1 && recordOf(w.root, schema).declared {
		return []string{w.named("object", schema)}
	}
	for _, part := range parts {
		if members = w.union(part); !slices.Contains(members, "Any") {
			return members
		}
	}
	return []string{"Any"}
}

func typeNames(schema *object) (names []string) {
	for _, name := range append([]any{member[any](schema, "type")}, member[[]any](schema, "type")...) {
		if name, ok := name.(string); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 && member[*object](schema, "properties") != nil {
		return []string{"object"}
	}
	return names
}

func (w *typeWriter) named(name string, schema *object) string {
	switch name {
	case "string":
		return "str"
	case "integer":
		return "int"
	case "number":
		return "float"
	case "boolean":
		return "bool"
	case "null":
		return "None"
	case "array":
		if _, tuple := schema.lookup("prefixItems"); tuple {
			return "list[Any]"
		}
		return "list[" + w.write(member[any](schema, "items")) + "]"
	case "object":
		return w.dictionary(schema)
	}
	return "Any"
}

func (w *typeWriter) dictionary(schema *object) string {
	properties := recordOf(w.root, schema).properties
	if len(properties) == 0 {
		return "dict[str, " + w.write(member[any](schema, "additionalProperties")) + "]"
	}
	if !w.showFields {
		return "dict[str, Any]"
	}
	var fields []string
	for _, p := range properties {
		if w.nodes > maxTypeNodes {
			fields = append(fields, "...")
			break
		}
		separator := "?: "
		if p.required {
			separator = ": "
		}
		fields = append(fields, strconv.Quote(abridge(p.name, maxLiteralBytes))+separator+w.write(p.schema))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// literalType spells const and enum, if Python's Literal can hold their values.
func literalType(schema *object) (string, bool) {
	values := member[[]any](schema, "enum")
	if value, found := schema.lookup("const"); found {
		values = []any{value}
	}
	if len(values) == 0 || len(values) > maxLiterals {
		return "", false
	}
	var spelled []string
	for _, value := range values {
		text, ok := pythonScalar(value)
		if !ok || len(text) > maxLiteralBytes {
			return "", false
		}
		if isFloat := strings.ContainsAny(text[:1], "-0123456789") && strings.ContainsAny(text, ".eE"); isFloat {
			return "", false
		}
		spelled = append(spelled, text)
	}
	return "Literal[" + strings.Join(spelled, ", ") + "]", true
}
