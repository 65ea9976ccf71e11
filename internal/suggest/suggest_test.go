package suggest

import (
	"slices"
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	long := strings.Repeat("x", maxWordBytes+1)
	known := []string{"mcpServers", "limits", "pool", "poll", "list_deals", "größe", "id", long}
	reversed := slices.Clone(known)
	slices.Reverse(reversed)
	for word, want := range map[string]string{
		"limits":      "limits",
		"limit":       "limits",
		"lmiits":      "limits",
		"MCP_SERVERS": "mcpServers",
		"list-deal":   "list_deals",
		"gröse":       "größe",
		"pol":         "poll", // a tie goes to the first in the alphabet
		"network":     "",
		"x":           "",
		"":            "",
		long:          "",
	} {
		for _, names := range [][]string{known, reversed} {
			if got := Nearest(word, names); got != want {
				t.Errorf("Nearest(%.20q) = %.20q, want %q", word, got, want)
			}
		}
	}
	if got := Nearest("pool", nil); got != "" {
		t.Errorf("with nothing known, Nearest = %q", got)
	}
}
