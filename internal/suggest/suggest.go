// Package suggest finds the name that someone probably meant to type.
package suggest

import (
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// maxWordBytes bounds the quadratic comparison, since words come from callers.
const maxWordBytes = 512

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Nearest returns the member of known that is closest to word, or "" if none
// is near. Letter case, hyphens and underscores do not count as differences.
// The answer does not depend on the order of known.
func Nearest(word string, known []string) string {
	if len(word) > maxWordBytes {
		return ""
	}
	word = fold(word)
	length := utf8.RuneCountInString(word)
	// Two edits cover a swapped pair of letters; long words are allowed more.
	allowed := min(max(2, length/3), length/2, 4)

	best, bestDistance := "", allowed+1
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(word, fold(candidate))
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

func fold(word string) string { return separators.Replace(strings.ToLower(word)) }
