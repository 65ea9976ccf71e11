package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 1 << 20
	// maxJSONDepth is far below any setting; what lies deeper is never read.
	maxJSONDepth = 16
	// maxJSONBrackets bounds the parser's recursion, which has no limit of its own.
	maxJSONBrackets = 50_000
)

// A file is a parsed document. JSON and YAML both become YAML nodes, so that
// one reader, with line numbers, serves both.
type file struct {
	path string // as the user gave it, for messages
	dir  string // absolute
	// desktop marks another program's file, whose own keys are not errors.
	desktop bool
	root    *yaml.Node
}

func open(path string, desktop bool) (*file, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f := &file{path: path, dir: filepath.Dir(absolute), desktop: desktop}
	text, err := f.readText()
	if err != nil {
		return nil, err
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".json", extension == ".jsonc", desktop && extension != ".yaml" && extension != ".yml":
		err = f.parseJSON(text)
	default:
		err = f.parseYAML(text)
	}
	return f, err
}

func (f *file) readText() ([]byte, error) {
	data, err := readAtMost(f.path, maxFileBytes+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; give the path of a readable file", f.path, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB; check that it is the right file", f.path)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", f.path, err)
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if i := bytes.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || r == 0 }); i >= 0 {
		return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", f.path, lineAt(text, i))
	}
	return text, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(source, limit))
	return data, errors.Join(err, source.Close())
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

func (f *file) parseYAML(text []byte) error {
	f.root = &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s is not valid YAML: %s", f.path, explainYAML(err))
		case isNull(document.Content[0]):
		case found:
			return f.errorf(&document, "a second YAML document starts here; remove the \"---\" and merge the two")
		default:
			f.root, found = document.Content[0], true
		}
	}
}

func explainYAML(err error) string {
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(reason, "unknown anchor") { // the parser quotes it, and it may be a credential
		return `a value starts with "*" but names no anchor; put it in quotes`
	}
	return reason + `; use plain spaces, not tabs or no-break spaces, and quote values that hold ${...}, ": " or " #"`
}

func (f *file) parseJSON(text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return fmt.Errorf(`%s is empty; write {"mcpServers": {}} in it`, f.path)
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxJSONBrackets {
		return fmt.Errorf("%s has more than the limit of %d lists and objects; check that it is the right file", f.path, maxJSONBrackets)
	}
	// The parser wants a newline after a comment on the last line.
	value, err := hujson.Parse(append(text, '\n'))
	if err != nil {
		// The parser quotes a bad literal, which may be a credential.
		reason, _, literal := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), "invalid literal")
		if literal {
			reason += `invalid value; put text in straight double quotes, on one line, with \\ for each backslash`
		}
		return fmt.Errorf("%s is not valid JSON: %s", f.path, reason)
	}
	converter := jsonConverter{text: text, line: 1}
	f.root = converter.node(value, 0)
	return nil
}

// A jsonConverter visits values in the order of the text, counting lines as it goes.
type jsonConverter struct {
	text         []byte
	offset, line int
}

func (c *jsonConverter) node(value hujson.Value, depth int) *yaml.Node {
	c.line += bytes.Count(c.text[c.offset:value.StartOffset], []byte("\n"))
	c.offset = value.StartOffset
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: c.line}
	if depth > maxJSONDepth {
		return node
	}
	switch v := value.Value.(type) {
	case *hujson.Object:
		node.Kind = yaml.MappingNode
		for _, member := range v.Members {
			node.Content = append(node.Content, c.node(member.Name, depth+1), c.node(member.Value, depth+1))
		}
	case *hujson.Array:
		node.Kind = yaml.SequenceNode
		for _, element := range v.Elements {
			node.Content = append(node.Content, c.node(element, depth+1))
		}
	case hujson.Literal:
		node.Value = v.String()
		if v.Kind() == 'n' {
			node.Tag = "!!null"
		}
	}
	return node
}

func (f *file) errorf(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.path, at.Line, fmt.Sprintf(format, args...))
}

// resolve makes a path from the file absolute.
func (f *file) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(f.dir, path)
}
