// Package wrappers turns MCP tool schemas into the Python package "servers".
package wrappers

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	initFile = "__init__.py"
	// customInitFile keeps a hand-written __init__.py whose place the generated
	// one needs. The guest runs it in the package's namespace.
	customInitFile = "__custom_init__.py"
)

// A Tool is one entry of a server's tool list. All of it is untrusted.
type Tool struct {
	Name         string
	Description  string
	InputSchema  json.RawMessage
	OutputSchema json.RawMessage
}

// A Server is what is known of one MCP server.
type Server struct {
	Name  string
	Tools []Tool // with distinct names
	// Unavailable, if set, says why the tools are not known.
	Unavailable string
}

// Files maps slash-separated relative paths to contents.
type Files map[string][]byte

// Build returns the generated files of servers with handWritten laid over
// them, and a warning for each thing that it could not use as it was given.
func Build(servers []Server, handWritten Files) (tree Files, warnings []string) {
	var wireNames []string
	for _, server := range servers {
		wireNames = append(wireNames, server.Name)
	}
	packages := pythonNames(wireNames)

	tree = Files{initFile: initSource("MCP servers, one package each.", nil, "servers="+pythonDict(packages))}
	directories := map[string]bool{}
	for _, server := range servers {
		directories[packages[server.Name]] = true
		warnings = append(warnings, tree.addServer(packages[server.Name], server)...)
	}

	for _, name := range slices.Sorted(maps.Keys(handWritten)) {
		_, generated := tree[name]
		switch {
		case directories[strings.TrimSuffix(name, ".py")]:
			warnings = append(warnings, fmt.Sprintf("the module %s is left out, because a server's package has its name; move it to %s/%s",
				name, strings.TrimSuffix(name, ".py"), initFile))
		case tree.hasFileAbove(name):
			warnings = append(warnings, fmt.Sprintf("the module %s is left out, because a generated file has its directory's name; rename the directory", name))
		case generated && path.Base(name) == initFile:
			tree[path.Join(path.Dir(name), customInitFile)] = handWritten[name]
		default:
			tree[name] = handWritten[name]
		}
	}
	return tree, warnings
}

func (tree Files) hasFileAbove(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, found := tree[dir]; found {
			return true
		}
	}
	return false
}

func (tree Files) addServer(directory string, server Server) (warnings []string) {
	var wireNames, wrapped []string
	for _, tool := range server.Tools {
		wireNames = append(wireNames, tool.Name)
	}
	functions := pythonNames(wireNames)

	for _, tool := range server.Tools {
		f, problem := newFunction(server.Name, functions[tool.Name], tool)
		if problem != nil {
			warnings = append(warnings, fmt.Sprintf("%q is mounted without full types: %v", f.wireName, problem))
		}
		if f.unwrap {
			wrapped = append(wrapped, f.wireName)
		}
		tree[path.Join(directory, f.name+".py")] = f.source()
	}

	var options []string
	if len(wrapped) > 0 {
		options = append(options, "unwrap="+pythonList(wrapped))
	}
	if server.Unavailable != "" {
		options = append(options, "unavailable="+strconv.Quote(server.Unavailable))
	}
	summary := fmt.Sprintf("The tools of the MCP server %s, one file each.", server.Name)
	tree[path.Join(directory, initFile)] = initSource(summary, slices.Collect(maps.Values(functions)), options...)
	return warnings
}

// initSource leaves no name of its own in the package, where any name may be a tool's.
func initSource(summary string, tools []string, options ...string) []byte {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\nfrom sandbox._packages import adopt as __adopt__\n\n", docstring(summary, ""))
	if len(tools) > 0 {
		fmt.Fprintf(&b, "__all__ = %s\n", pythonList(tools))
	}
	fmt.Fprintf(&b, "__adopt__(%s)\n", strings.Join(append([]string{"__name__"}, options...), ", "))
	return []byte(b.String())
}
