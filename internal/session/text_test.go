package session

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/wire"
)

// collect feeds text to a collector in chunks of random sizes.
func collect(random *rand.Rand, text string, limit int64) (result api.Execution, streamed string) {
	var events strings.Builder
	c := newCollector(limit, func(_ string, data any) { events.WriteString(data.(api.Text).Text) })
	for rest := []byte(text); len(rest) > 0; {
		n := min(len(rest), 1+random.IntN(1+len(text)/20))
		c.add(wire.KindStdout, rest[:n])
		rest = rest[n:]
	}
	c.finish(&result, false)
	return result, events.String()
}

// checkCut checks that got is a head and a tail of text, around a note that accounts for the rest.
func checkCut(t *testing.T, text, got string) (dropped int64) {
	t.Helper()
	head, rest, cut := strings.Cut(got, "\n[... ")
	note, tail, _ := strings.Cut(rest, " ...]\n")
	if cut {
		if _, err := fmt.Sscanf(note, "%d bytes dropped", &dropped); err != nil {
			t.Fatal(err)
		}
	}
	if !utf8.ValidString(got) || !strings.HasPrefix(text, head) || !strings.HasSuffix(text, tail) || int(dropped) != len(text)-len(head)-len(tail) {
		t.Fatalf("%d bytes became a head of %d, a tail of %d and %d dropped", len(text), len(head), len(tail), dropped)
	}
	return dropped
}

func TestOutputIsCutBetweenCharactersAndAccountedFor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const limit = 1024
	for _, around := range []int{1, limit, 3 * limit, maxStreamedBytes, maxStreamedBytes + limit} {
		for range 20 {
			var text strings.Builder
			for size := around + random.IntN(9) - 4; text.Len() < size; {
				text.WriteRune([]rune("añ売😀")[random.IntN(4)])
			}
			result, streamed := collect(random, text.String(), limit)
			dropped := checkCut(t, text.String(), result.Stdout)
			if len(result.Stdout) > limit || dropped != result.Truncated.StdoutBytes || dropped > 0 != (text.Len() > limit) {
				t.Fatalf("%d bytes became %d, with %d reported as dropped", text.Len(), len(result.Stdout), result.Truncated.StdoutBytes)
			}
			if checkCut(t, text.String(), streamed) > 0 && text.Len() <= maxStreamedBytes {
				t.Fatalf("a stream of %d bytes was cut", text.Len())
			}
		}
	}
}
