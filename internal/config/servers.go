package config

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const (
	maxServers         = 256
	maxServerNameBytes = 128
)

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

// readDesktopServers reads a desktop client's file, of which only the servers concern Cubby.
func (f *file) readDesktopServers(cfg *Config) error {
	fields, err := f.fields(field{value: f.root}, foldKey)
	if err != nil {
		return err
	}
	found := false
	for _, fld := range fields {
		if key := foldKey(fld.key.Value); key == "mcpservers" || key == "servers" {
			found = true
			if err := f.readServers(fld, cfg); err != nil {
				return err
			}
		}
	}
	if found {
		return nil
	}
	for _, fld := range fields {
		if err := f.unknownKey(fld, []string{"mcpServers", "servers"}); err != nil {
			return err
		}
	}
	return f.errorf(f.root, `no "mcpServers" or "servers" at the top level; put the servers under one of them`)
}

func (f *file) readServers(parent field, cfg *Config) error {
	fields, err := f.fields(parent, exactKey)
	if err != nil {
		return err
	}
	for _, fld := range fields {
		disabled, err := f.isDisabled(fld)
		if err != nil {
			return err
		}
		if disabled {
			continue
		}
		if err := f.checkServerName(fld.key, cfg); err != nil {
			return err
		}
		entry := serverEntry{file: f}
		if err := entry.readFrom(fld); err != nil {
			return err
		}
		cfg.MCPServers[fld.key.Value] = entry.server
	}
	return nil
}

// isDisabled looks at nothing else in the entry: its variables need not be set.
func (f *file) isDisabled(entry field) (bool, error) {
	fields, err := f.fields(entry, foldKey)
	if err != nil {
		return false, err
	}
	for _, fld := range fields {
		key := foldKey(fld.key.Value)
		if key != "disabled" && key != "enabled" || isNull(fld.value) {
			continue
		}
		text, _, err := f.text(fld)
		if err != nil {
			return false, err
		}
		var value bool
		if text == "" || yaml.Unmarshal([]byte(strings.ToLower(text)), &value) != nil {
			return false, f.errorf(fld.value, "%s must be true or false", fld.name)
		}
		if value == (key == "disabled") {
			return true, nil
		}
	}
	return false, nil
}

func (f *file) checkServerName(key *yaml.Node, cfg *Config) error {
	name := key.Value
	switch {
	case strings.TrimSpace(name) == "" || len(name) > maxServerNameBytes || strings.ContainsFunc(name, unicode.IsControl):
		return f.errorf(key, "a server's name must be 1 to %d bytes of printable text; rename it", maxServerNameBytes)
	case name == "client":
		return f.errorf(key, `the server name "client" is reserved; rename it`)
	case len(cfg.MCPServers) >= maxServers:
		return f.errorf(key, "more than %d servers; remove or disable some", maxServers)
	}
	for other := range cfg.MCPServers {
		if other == name {
			return f.errorf(key, "the server %q is already defined; rename or remove one of the two", name)
		}
		if strings.HasPrefix(name, other+".") || strings.HasPrefix(other, name+".") {
			return f.errorf(key, "the servers %q and %q make names of the form server.tool ambiguous; rename one", other, name)
		}
	}
	return nil
}

// A serverEntry is one server while it is being read.
type serverEntry struct {
	*file
	server    MCPServer
	transport string // "stdio", "http", or "" when the entry does not say
}

func (e *serverEntry) readFrom(entry field) error {
	s := &e.server
	skip := func(field) error { return nil }
	valid := readers{
		"command":  e.textReader(&s.Command),
		"args":     e.readArgs,
		"env":      e.readEnv,
		"cwd":      e.textReader(&s.Cwd),
		"url":      e.readURL,
		"headers":  e.readHeaders,
		"type":     e.readType,
		"disabled": skip, // isDisabled has read these
		"enabled":  skip,
	}
	if e.desktop {
		// To pass over these would start a server otherwise than its owner meant.
		for _, key := range []string{"envFile", "disabledTools", "excludeTools", "includeTools"} {
			valid[key] = e.unavailableUnlessEmpty
		}
		valid["tools"] = e.unavailableUnlessAll
		for _, key := range []string{"dev", "tags", "comment"} { // no misspellings of env, args and command
			valid[key] = skip
		}
	}
	if err := e.read(entry, valid); err != nil {
		return err
	}
	if problem := e.problem(); problem != "" {
		return e.errorf(entry.key, "%s %s", entry.name, problem)
	}
	if s.Command != "" {
		s.Cwd = e.resolve(s.Cwd)
		if strings.Contains(s.Command, "/") {
			s.Command = e.resolve(s.Command)
		}
	}
	slices.Sort(s.Substituted) // the digest must not depend on the order of keys
	return nil
}

func (e *serverEntry) problem() string {
	switch s := e.server; {
	case s.Command == "" && s.URL == "":
		return "needs a command (a local server) or a url (a remote one)"
	case s.Command != "" && s.URL != "":
		return "has both a command and a url; keep one"
	case s.Command != "" && e.transport == "http":
		return "has type http but a command; give a url, or remove type"
	case s.URL != "" && e.transport == "stdio":
		return "has type stdio but a url; give a command, or remove type"
	case s.Command != "" && len(s.Headers) > 0:
		return "has headers, which only a url uses; pass values to a command in env"
	case s.URL != "" && (len(s.Args) > 0 || len(s.Env) > 0 || s.Cwd != ""):
		return "has args, env or cwd, which only a command uses; pass values to a url in headers"
	}
	return ""
}

func (e *serverEntry) unavailableUnlessEmpty(fld field) error {
	if len(fld.value.Content) == 0 && fld.value.Value == "" {
		return nil
	}
	return e.unavailable(fld)
}

func (e *serverEntry) unavailableUnlessAll(fld field) error {
	if items := fld.value.Content; len(items) == 1 && items[0].Value == "*" || fld.value.Value == "*" {
		return nil
	}
	return e.unavailable(fld)
}

func (e *serverEntry) value(fld field) (string, error) {
	text, substituted, err := e.text(fld)
	e.server.Substituted = append(e.server.Substituted, substituted...)
	return text, err
}

func (e *serverEntry) textReader(into *string) func(field) error {
	return func(fld field) error {
		text, err := e.value(fld)
		*into = strings.TrimSpace(text)
		return err
	}
}

func (e *serverEntry) readType(fld field) error {
	text, _, err := e.text(fld)
	if err != nil {
		return err
	}
	switch foldKey(text) {
	case "stdio":
		e.transport = "stdio"
	case "http", "streamablehttp":
		e.transport = "http"
	case "sse", "ws":
		return e.errorf(fld.value, "%s: %s is not available in this release; use the server's streamable HTTP address, or disable the entry", fld.name, fld.value.Value)
	default:
		return e.errorf(fld.value, "%s is %q; write stdio or http", fld.name, fld.value.Value)
	}
	return nil
}

func (e *serverEntry) readArgs(fld field) error {
	if fld.value.Kind != yaml.SequenceNode {
		return e.errorf(fld.value, `%s must be a list, as in ["--port", "80"]`, fld.name)
	}
	for i, item := range fld.value.Content {
		arg, err := e.value(field{name: fmt.Sprintf("%s[%d]", fld.name, i), value: followAlias(item)})
		if err != nil {
			return err
		}
		e.server.Args = append(e.server.Args, arg)
	}
	return nil
}

func (e *serverEntry) readURL(fld field) error {
	if err := e.textReader(&e.server.URL)(fld); err != nil {
		return err
	}
	// The message leaves the address out: it may hold a credential.
	if u, err := url.Parse(e.server.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return e.errorf(fld.value, "%s is not a valid address; write one such as https://host/mcp", fld.name)
	}
	return nil
}

func (e *serverEntry) readEnv(parent field) (err error) {
	e.server.Env, err = e.readValues(parent, exactKey, func(name, _ string) string {
		if name == "" || strings.ContainsAny(name, "=:\x00") {
			return `has an invalid variable name; write "NAME: value", with the space`
		}
		return ""
	})
	return err
}

func (e *serverEntry) readHeaders(parent field) (err error) {
	e.server.Headers, err = e.readValues(parent, strings.ToLower, func(name, value string) string {
		switch {
		case !headerName.MatchString(name):
			return `has an invalid header name; write "Name: value", with the space`
		case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
			return "has a line break or another control character in " + name + "; remove it"
		case strings.ContainsRune(value, '\u00a0'): // from a web page, and it would only show as HTTP 401
			return "has a no-break space in " + name + "; type a plain space"
		}
		return ""
	})
	return err
}

// readValues reads a mapping of names to text, leaving out those set to null.
func (e *serverEntry) readValues(parent field, identity func(string) string, problem func(name, value string) string) (map[string]string, error) {
	fields, err := e.fields(parent, identity)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, fld := range fields {
		value, err := e.value(fld)
		if err != nil {
			return nil, err
		}
		if problem := problem(fld.key.Value, value); problem != "" {
			return nil, e.errorf(fld.key, "%s %s", parent.name, problem)
		}
		if !isNull(fld.value) {
			values[fld.key.Value] = value
		}
	}
	return values, nil
}
