package wrappers

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxParameters       = 512
	maxDescriptionBytes = 8 << 10
	maxNoteBytes        = 2 << 10
	lineWidth           = 100
)

// A function is the Python face of one tool.
type function struct {
	name, wireName string
	description    string
	parameters     []parameter // the required ones first
	// open is whether the tool takes names that its schema does not list.
	open        bool
	returns     string
	returnsNote string
	// unwrap is whether the result is the one property of its structured content.
	unwrap bool
}

type parameter struct {
	name, wireName string
	annotation     string
	note           string
	required       bool
}

// newFunction always gives a function that can be called. The error says what
// part of the tool's schemas it had to do without.
func newFunction(server, name string, tool Tool) (f *function, problem error) {
	f = &function{name: name, wireName: server + "." + tool.Name, description: tool.Description, returns: "Any"}
	if output, err := parseSchema(tool.OutputSchema); err != nil {
		problem = fmt.Errorf("its output schema %w", err)
	} else if output != nil {
		f.describeResult(output)
	}

	input, err := parseSchema(tool.InputSchema)
	arguments := recordOf(input, input)
	if len(arguments.properties) > maxParameters {
		err = fmt.Errorf("has more than %d properties", maxParameters)
	}
	if err != nil {
		f.open = true
		return f, fmt.Errorf("its input schema %w", err)
	}
	f.describeParameters(input, arguments)
	return f, problem
}

func (f *function) describeResult(root *object) {
	schema := root
	if r := recordOf(root, root); r.declared && len(r.properties) == 1 && r.properties[0].name == "result" {
		f.unwrap, schema = true, r.properties[0].schema
	}
	f.returns = annotation(root, schema)
	if fields := shape(root, schema); fields != f.returns {
		f.returnsNote = abridge(fields, maxNoteBytes)
	}
}

func (f *function) describeParameters(root *object, arguments record) {
	f.open = arguments.open || !arguments.declared && !arguments.closed
	var wireNames []string
	for _, p := range arguments.properties {
		wireNames = append(wireNames, p.name)
	}
	names := pythonNames(wireNames)
	for _, required := range []bool{true, false} {
		for _, p := range arguments.properties {
			if p.required == required {
				f.parameters = append(f.parameters, parameter{names[p.name], p.name, annotation(root, p.schema), note(root, p.schema), required})
			}
		}
	}
}

// note says of a parameter what its annotation cannot.
func note(root, schema *object) string {
	description := cmp.Or(member[string](schema, "description"), member[string](resolve(root, schema), "description"))
	parts := strings.Fields(abridge(description, maxNoteBytes))
	if fields := shape(root, schema); fields != annotation(root, schema) {
		parts = append(parts, abridge(fields, maxNoteBytes))
	}
	var facts []string
	for _, keyword := range []string{"format", "minimum", "maximum", "default"} {
		if value := member[any](schema, keyword); value != nil {
			if text, ok := pythonScalar(value); ok {
				facts = append(facts, keyword+" "+abridge(text, maxLiteralBytes))
			}
		}
	}
	if len(facts) > 0 {
		parts = append(parts, "("+strings.Join(facts, ", ")+")")
	}
	return strings.Join(parts, " ")
}

func (f *function) source() []byte {
	var b strings.Builder
	if f.returns != "Any" && f.returns != "None" {
		b.WriteString("# mypy: disable-error-code=empty-body\n")
	}
	if names := f.typingNames(); len(names) > 0 {
		fmt.Fprintf(&b, "from typing import %s\n\n", strings.Join(names, ", "))
	}
	fmt.Fprintf(&b, "from sandbox.wrapping import tool\n\n\n%s\n%s\n    %s\n", f.decorator(), f.signature(), docstring(f.documentation(), "    "))
	return []byte(b.String())
}

var stringLiteral = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func (f *function) typingNames() []string {
	types := f.returns
	if f.open {
		types += " Any"
	}
	for _, p := range f.parameters {
		types += " " + p.annotation
	}
	types = stringLiteral.ReplaceAllString(types, "")
	return slices.DeleteFunc([]string{"Any", "Literal"}, func(name string) bool { return !strings.Contains(types, name) })
}

func (f *function) decorator() string {
	arguments := []string{strconv.Quote(f.wireName)}
	renamed := map[string]string{}
	for _, p := range f.parameters {
		if p.name != p.wireName {
			renamed[p.name] = p.wireName
		}
	}
	if len(renamed) > 0 {
		arguments = append(arguments, "wire_names="+pythonDict(renamed))
	}
	if f.unwrap {
		arguments = append(arguments, "unwrap=True")
	}
	return "@tool(" + strings.Join(arguments, ", ") + ")"
}

func (f *function) signature() string {
	var parts []string
	for i, p := range f.parameters {
		if p.required {
			parts = append(parts, p.name+": "+p.annotation)
			continue
		}
		if i == 0 || f.parameters[i-1].required {
			parts = append(parts, "*")
		}
		parts = append(parts, p.name+": "+p.annotation+" = ...")
	}
	if f.open {
		rest := "arguments"
		for slices.ContainsFunc(f.parameters, func(p parameter) bool { return p.name == rest }) {
			rest += "_"
		}
		parts = append(parts, "**"+rest+": Any")
	}
	line := fmt.Sprintf("def %s(%s) -> %s:", f.name, strings.Join(parts, ", "), f.returns)
	if len(line) <= lineWidth || len(parts) == 0 {
		return line
	}
	return fmt.Sprintf("def %s(\n    %s,\n) -> %s:", f.name, strings.Join(parts, ",\n    "), f.returns)
}

func (f *function) documentation() string {
	text := cmp.Or(strings.TrimSpace(abridge(f.description, maxDescriptionBytes)), "Call "+f.wireName+".")
	heading := "\n\nArgs:"
	for _, p := range f.parameters {
		if p.note != "" {
			text += heading + "\n    " + p.name + ": " + p.note
			heading = ""
		}
	}
	if f.returnsNote != "" {
		text += "\n\nReturns:\n    " + f.returnsNote
	}
	return text
}
