package config

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cubby/cubby/internal/suggest"
)

const maxMergeDepth = 4

// A field is one key with its value.
type field struct {
	name       string // the dotted path from the root, for messages
	key, value *yaml.Node
}

// readers holds the function that reads each valid key of a mapping.
type readers map[string]func(field) error

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func exactKey(key string) string { return key }

var keySeparators = strings.NewReplacer("_", "", "-", "")

// foldKey makes mcp_servers, MCPServers and mcpServers one key.
func foldKey(key string) string {
	return keySeparators.Replace(strings.ToLower(strings.TrimSpace(key)))
}

// fields lists a mapping. Two keys with the same identity are an error.
func (f *file) fields(parent field, identity func(string) string) ([]field, error) {
	return f.mergedFields(parent, identity, 0)
}

func (f *file) mergedFields(parent field, identity func(string) string, depth int) ([]field, error) {
	node := followAlias(parent.value)
	switch {
	case isNull(node):
		return nil, nil
	case node.Kind != yaml.MappingNode && parent.name == "":
		return nil, f.errorf(node, "the file must hold keys with values, such as mcpServers")
	case node.Kind != yaml.MappingNode:
		return nil, f.errorf(node, "%s must hold keys with values, as in {key: value}", parent.name)
	case depth > maxMergeDepth:
		return nil, f.errorf(node, "\"<<\" is nested more than %d deep; write the keys out", maxMergeDepth)
	}

	var own, merged []field
	seen := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := followAlias(pair[0]), followAlias(pair[1])
		if key.Kind != yaml.ScalarNode {
			return nil, f.errorf(key, "a key must be plain text")
		}
		name := strings.TrimPrefix(parent.name+"."+key.Value, ".")
		if first := seen[identity(key.Value)]; first != nil {
			return nil, f.errorf(key, "duplicate key %s (first on line %d); keep one of them", name, first.Line)
		}
		seen[identity(key.Value)] = key
		if key.Tag != "!!merge" {
			own = append(own, field{name, key, value})
			continue
		}
		if value.Kind != yaml.MappingNode {
			return nil, f.errorf(key, `"<<" takes one mapping, as in "<<: *name"; write the other keys out`)
		}
		var err error
		if merged, err = f.mergedFields(field{parent.name, key, value}, identity, depth+1); err != nil {
			return nil, err
		}
	}
	for _, inherited := range merged {
		if seen[identity(inherited.key.Value)] == nil {
			own = append(own, inherited)
		}
	}
	return own, nil
}

// read passes each key of a mapping to its reader. A key with no value is as
// good as absent.
func (f *file) read(parent field, valid readers) error {
	fields, err := f.fields(parent, foldKey)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(valid))
	for _, fld := range fields {
		i := slices.IndexFunc(names, func(name string) bool { return foldKey(name) == foldKey(fld.key.Value) })
		switch {
		case i < 0:
			err = f.unknownKey(fld, names)
		case !isNull(fld.value):
			err = valid[names[i]](fld)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *file) unknownKey(fld field, valid []string) error {
	nearest := suggest.Nearest(fld.key.Value, valid)
	// Without its space, "key:value" is all key, and the value may be a credential.
	if key, _, glued := strings.Cut(fld.key.Value, ":"); glued && !f.desktop {
		return f.errorf(fld.key, "put a space after the colon of %q", key)
	}
	switch {
	case nearest != "":
		return f.errorf(fld.key, "unknown key %s; did you mean %q?", fld.name, nearest)
	case f.desktop:
		return nil
	default:
		return f.errorf(fld.key, "unknown key %s; the valid keys here are %s", fld.name, strings.Join(valid, ", "))
	}
}

// unavailable is the reader of a key that this release cannot honour.
func (f *file) unavailable(fld field) error {
	return f.errorf(fld.key, "%s is not available in this release; remove it", fld.name)
}
