package wrappers

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func build(tool Tool) (source string, warnings []string) {
	tree, warnings := Build([]Server{{Name: "crm", Tools: []Tool{tool}}}, nil)
	return string(tree["crm/"+identifier(tool.Name)+".py"]), warnings
}

func TestAToolIsOneShortFile(t *testing.T) {
	got, _ := build(Tool{
		Name:        "list-deals",
		Description: "List deals.",
		InputSchema: json.RawMessage(`{"required": ["region"], "properties": {
			"from": {"type": "string", "format": "date", "description": "The first\nday."},
			"region": {"enum": ["emea", "apac"]}}}`),
		OutputSchema: json.RawMessage(`{"properties": {"result": {"type": "array", "items":
			{"properties": {"id": {"type": "integer"}, "note": {"type": "string"}}, "required": ["id"]}}}}`),
	})
	const want = `# mypy: disable-error-code=empty-body
from typing import Any, Literal

from sandbox.wrapping import tool


@tool("crm.list-deals", wire_names={"from_": "from"}, unwrap=True)
def list_deals(region: Literal["emea", "apac"], *, from_: str = ...) -> list[dict[str, Any]]:
    """List deals.

    Args:
        from_: The first day. (format "date")

    Returns:
        list[{"id": int, "note"?: str}]
    """
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAnnotations(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type": ["null", "string", "string"]}`:                               "str | None",
		`{"type": "integer", "nullable": true}`:                                "int | None",
		`{"oneOf": [{"type": "boolean"}, {}]}`:                                 "Any",
		`{"allOf": [{"minimum": 1}, {"type": "number"}]}`:                      "float",
		`{"enum": ["a", 12345678901234567890, true, null]}`:                    `Literal["a", 12345678901234567890, True, None]`,
		`{"type": "number", "enum": [0.5, 1]}`:                                 "float",
		`{"type": "array", "items": [{"type": "string"}]}`:                     "list[Any]",
		`{"type": "object", "additionalProperties": {"type": "integer"}}`:      "dict[str, int]",
		`{"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {"type": "string"}}}`: "str",
		`{"$ref": "#"}`:                        "Any",
		`{"$ref": "#/absent"}`:                 "Any",
		`{"$ref": "https://schema.example/a"}`: "Any",
		`{"type": "pigeon"}`:                   "Any",
	} {
		root, err := parseSchema(json.RawMessage(schema))
		if got := annotation(root, root); err != nil || got != want {
			t.Errorf("%s gives %s (%v), want %s", schema, got, err, want)
		}
	}
}

func TestASchemaThatMultipliesStaysShort(t *testing.T) {
	var definitions []string
	for i := range 100 {
		next := fmt.Sprintf(`{"$ref": "#/$defs/%d"}`, i+1)
		definitions = append(definitions, fmt.Sprintf(`"%d": {"properties": {"a": %s, "b": %[2]s, "c": %[2]s, "d": %[2]s}}`, i, next))
	}
	source, _ := build(Tool{Name: "t", InputSchema: json.RawMessage(`{"$ref": "#/$defs/0", "$defs": {` + strings.Join(definitions, ",") + `}}`)})
	if !strings.Contains(source, "d: dict[str, Any] = ...") || len(source) > 16<<10 {
		t.Errorf("got %d bytes:\n%.2000s", len(source), source)
	}
}

func TestAnUnusableSchemaStillGivesAFunction(t *testing.T) {
	var many []string
	for i := range maxParameters + 1 {
		many = append(many, fmt.Sprintf(`"p%d": {}`, i))
	}
	for want, schema := range map[string]string{
		"is not a JSON object":         `[]`,
		"is not JSON":                  `{"a":`,
		"is nested more than 128 deep": strings.Repeat("[", 1000),
		"is larger than 1 MiB":         `{"title": "` + strings.Repeat("x", maxSchemaBytes) + `"}`,
		"has more than 512 properties": `{"properties": {` + strings.Join(many, ",") + `}}`,
	} {
		source, warnings := build(Tool{Name: "t", InputSchema: json.RawMessage(schema)})
		if !strings.Contains(source, "def t(**arguments: Any) -> Any:") || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("want the warning %q, got %q and:\n%s", want, warnings, source)
		}
	}
}

func TestNamesThatCollideDoNotDependOnOrder(t *testing.T) {
	long := strings.Repeat("é", 100)
	wire := []string{"a-b", "a_b", "a.b", "class", "class_", "?", "!", "__init__", long + "1", long + "2"}
	names := pythonNames(wire)
	if distinct := slices.Compact(slices.Sorted(maps.Values(names))); len(distinct) != len(wire) {
		t.Errorf("names are shared: %q", names)
	}
	if names["a_b"] != "a_b" || names["class_"] != "class_" || names["__init__"] != "init" {
		t.Errorf("got %q", names)
	}
	if got := pythonNames([]string{"a-b", "a_b"})["a-b"]; got != names["a-b"] {
		t.Errorf("a third name changed %s to %s", got, names["a-b"])
	}
	slices.Reverse(wire)
	if reversed := pythonNames(wire); !reflect.DeepEqual(reversed, names) {
		t.Errorf("reversed: %q\nforwards: %q", reversed, names)
	}
}

func TestHandWrittenFilesLieOverGeneratedOnes(t *testing.T) {
	mine := []byte("mine")
	tree, warnings := Build([]Server{{Name: "crm", Tools: []Tool{{Name: "a"}, {Name: "b"}}}}, Files{
		"crm/a.py": mine, "crm/__init__.py": mine, "own/__init__.py": mine, "crm.py": mine, "crm/b.py/c.py": mine,
	})
	var kept []string
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		if string(tree[name]) == "mine" {
			kept = append(kept, name)
		}
	}
	if want := []string{"crm/__custom_init__.py", "crm/a.py", "own/__init__.py"}; !slices.Equal(kept, want) {
		t.Errorf("kept %q, want %q", kept, want)
	}
	if len(warnings) != 2 || !strings.Contains(warnings[0], "move it to crm/__init__.py") || !strings.Contains(warnings[1], "rename the directory") {
		t.Errorf("warnings: %q", warnings)
	}
}
