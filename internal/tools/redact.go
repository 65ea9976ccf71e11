package tools

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cubby/cubby/internal/config"
)

const (
	// minSecretBytes spares values such as "1" and "true", which occur in any message.
	minSecretBytes = 6
	// minPathSecretBytes tells a key in an address from a word such as "stream".
	minPathSecretBytes = 16
)

// secretName matches the start of "--token T", of "--token=T" and of docker's "-e API_KEY=T".
var secretName = regexp.MustCompile(`(?i)^[\w-]*(token|key|secret|password|header)[\w-]*$`)

// A redactor removes from text every value in a server's entry that may be a credential.
type redactor struct {
	secrets map[string]bool
	longest int
}

func newRedactor(spec config.MCPServer) *redactor {
	r := &redactor{secrets: map[string]bool{}}
	for _, value := range slices.Concat(spec.Substituted, slices.Collect(maps.Values(spec.Env))) {
		r.add(value)
		r.addURLParts(value)
		for line := range strings.Lines(value) { // a key in PEM form is printed line by line
			r.add(strings.TrimSpace(line))
		}
	}
	for _, value := range spec.Headers {
		r.addWithWords(value)
	}
	for i, arg := range spec.Args {
		r.addURLParts(arg)
		if flag, value, joined := strings.Cut(arg, "="); joined && secretName.MatchString(flag) {
			r.addWithWords(value)
		} else if i > 0 && strings.HasPrefix(spec.Args[i-1], "-") && secretName.MatchString(spec.Args[i-1]) {
			r.addWithWords(arg)
		}
	}
	for _, name := range proxyVariables {
		r.addURLParts(os.Getenv(name))
	}
	r.addURLParts(spec.URL)
	return r
}

// add takes a value in the spellings in which programs tend to repeat it.
func (r *redactor) add(value string) {
	if len(value) < minSecretBytes {
		return
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	for _, spelling := range []string{value, url.QueryEscape(value), string(quoted[1 : len(quoted)-1])} {
		r.secrets[spelling] = true
		r.longest = max(r.longest, len(spelling))
	}
}

// addWithWords also takes the parts of "Bearer TOKEN" and of "a=TOKEN; b=TOKEN".
func (r *redactor) addWithWords(value string) {
	r.add(value)
	for _, word := range strings.FieldsFunc(value, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`=;,"`, c) }) {
		if !strings.EqualFold(word, "bearer") {
			r.add(word)
		}
	}
}

func (r *redactor) addURLParts(address string) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return
	}
	if u.User != nil {
		password, _ := u.User.Password()
		r.add(u.User.String())
		r.add(u.User.Username())
		r.add(password)
		r.add(base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password)))
	}
	r.add(u.RawQuery)
	for _, values := range u.Query() {
		for _, value := range values {
			r.add(value)
		}
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if len(segment) >= minPathSecretBytes {
			r.add(segment)
		}
	}
}

// clean returns the first limit bytes of text, with "[redacted]" for each run
// of secrets. A secret that straddles the limit, or overlaps another, goes whole.
func (r *redactor) clean(text string, limit int) string {
	window := text[:min(len(text), limit+r.longest)]
	hidden := make([]bool, len(window))
	for secret := range r.secrets {
		for start := 0; ; start++ {
			i := strings.Index(window[start:], secret)
			if i < 0 {
				break
			}
			start += i
			for j := range len(secret) {
				hidden[start+j] = true
			}
		}
	}
	var b strings.Builder
	for i := range min(len(text), limit) {
		if !hidden[i] {
			b.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			b.WriteString("[redacted]")
		}
	}
	if len(text) > limit {
		b.WriteString(" [...]")
	}
	return strings.ToValidUTF8(b.String(), "")
}
