package wrappers

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxNameBytes leaves room for a suffix and ".py" in a file name.
const maxNameBytes = 128

var keywords = strings.Fields(`False None True and as assert async await break class continue def del elif
	else except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield`)

// pythonNames gives each wire name a distinct Python name. Where several
// would share one, the name that needed no change keeps it, and the others get
// a hash of their own wire name: so neither order nor newcomers matter.
func pythonNames(wireNames []string) map[string]string {
	names := map[string]string{}
	claims := map[string]int{}
	for _, wire := range wireNames {
		names[wire] = identifier(wire)
		claims[names[wire]]++
	}
	for _, wire := range slices.Sorted(slices.Values(wireNames)) {
		name := names[wire]
		if name == wire || claims[name] == 1 {
			continue
		}
		sum := sha256.Sum256([]byte(wire))
		name = fmt.Sprintf("%s_%x", strings.TrimSuffix(name, "_"), sum[:3])
		for claims[name] > 0 {
			name += "_"
		}
		names[wire], claims[name] = name, 1
	}
	return names
}

func identifier(wire string) string {
	// Python normalises identifiers, so the file's name must be normal already.
	words := strings.FieldsFunc(norm.NFKC.String(wire), func(r rune) bool {
		return r != '_' && !unicode.In(r, unicode.Letter, unicode.Nd, unicode.Mn, unicode.Mc)
	})
	name := cut(strings.Join(words, "_"), maxNameBytes)
	if strings.HasPrefix(name, "__") { // __init__ and its kind are Python's
		name = strings.Trim(name, "_")
	}
	switch {
	case name == "":
		return "unnamed"
	case slices.Contains(keywords, name):
		return name + "_"
	case name[0] != '_' && !unicode.IsLetter([]rune(name)[0]):
		return "_" + name
	}
	return name
}
