package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// reference matches an escaped "$${", a whole "${...}", or an unclosed "${".
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`(?s)^\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(:-(.*))?\}$`)
)

// text returns a scalar as it was written (007 stays 007) with its variables
// expanded, and the values that came from the environment.
func (f *file) text(fld field) (text string, substituted []string, err error) {
	if fld.value.Kind != yaml.ScalarNode {
		return "", nil, f.errorf(fld.value, "%s must be a single value, not a list or a mapping", fld.name)
	}
	// YAML reads "!word" and "&word" as marks on an empty value.
	if n := fld.value; n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" || n.Anchor != "" && isNull(n) {
		return "", nil, f.errorf(n, `%s starts with "!" or "&", which YAML does not read as text; put it in quotes`, fld.name)
	}
	text = reference.ReplaceAllStringFunc(fld.value.Value, func(ref string) string {
		if err != nil {
			return ""
		}
		var value string
		var fromEnvironment bool
		if value, fromEnvironment, err = f.expand(fld, ref); fromEnvironment {
			substituted = append(substituted, value)
		}
		return value
	})
	if err == nil && strings.ContainsRune(text, 0) {
		err = f.errorf(fld.value, "%s holds a NUL character; remove it", fld.name)
	}
	return text, substituted, err
}

func (f *file) expand(fld field, ref string) (value string, fromEnvironment bool, err error) {
	switch {
	case ref == "$${":
		return "${", false, nil
	case ref == "${userHome}":
		return f.resolve("~/"), false, nil
	case ref == "${workspaceFolder}":
		if base := filepath.Base(f.dir); base == ".vscode" || base == ".cursor" {
			return filepath.Dir(f.dir), false, nil
		}
		return f.dir, false, nil
	case strings.HasPrefix(ref, "${input:"):
		return "", false, f.errorf(fld.value, "%s uses ${input:...}, but Cubby cannot prompt; use an environment variable, as in ${TOKEN}", fld.name)
	}
	match := variable.FindStringSubmatch(ref)
	if match == nil || strings.Contains(match[3], "${") {
		return "", false, f.errorf(fld.value, "%s has a malformed variable; write ${NAME} or ${NAME:-default}, or $${ for a literal ${", fld.name)
	}
	name, hasDefault, fallback := match[1], match[2] != "", match[3]
	value, set := os.LookupEnv(name)
	switch {
	case value == "" && hasDefault:
		return fallback, false, nil
	case !set:
		return "", false, f.errorf(fld.value, "%s needs the environment variable %s, which is not set; export it, or write ${%s:-default}", fld.name, name, name)
	}
	return value, true, nil
}
