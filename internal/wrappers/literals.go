package wrappers

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Untrusted text reaches Python source only through this file and through
// strconv.Quote, whose escapes all mean the same in Python.

// docstring returns text as a docstring whose later lines start with indent.
func docstring(text, indent string) string {
	var b strings.Builder
	b.WriteString(`"""`)
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")), "\n")
	for i, line := range lines {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		if i > 0 {
			b.WriteByte('\n')
			if line != "" {
				b.WriteString(indent)
			}
		}
		for j, r := range line {
			// Of a run of quotes only the last stays bare, and none beside the closing three.
			bareQuote := r == '"' && !strings.HasPrefix(line[j+1:], `"`) && (len(lines) > 1 || j+1 < len(line))
			if bareQuote {
				b.WriteRune(r)
				continue
			}
			quoted := strconv.Quote(string(r))
			b.WriteString(quoted[1 : len(quoted)-1])
		}
	}
	if len(lines) > 1 {
		b.WriteString("\n" + indent)
	}
	return b.String() + `"""`
}

func pythonList(items []string) string {
	var quoted []string
	for _, item := range slices.Sorted(slices.Values(items)) {
		quoted = append(quoted, strconv.Quote(item))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func pythonDict(items map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(items)) {
		pairs = append(pairs, strconv.Quote(key)+": "+strconv.Quote(items[key]))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// pythonScalar spells a JSON value in Python, unless it is an array or an object.
func pythonScalar(value any) (string, bool) {
	switch v := value.(type) {
	case nil:
		return "None", true
	case bool:
		if v {
			return "True", true
		}
		return "False", true
	case json.Number:
		return v.String(), true
	case string:
		return strconv.Quote(v), true
	}
	return "", false
}

// cut shortens text to at most limit bytes, between characters.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "")
}

// abridge is cut for prose: it shows that something is missing.
func abridge(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return cut(text, limit) + " [...]"
}
