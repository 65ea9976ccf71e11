package session

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cubby/cubby/internal/wire"
)

// boundedText keeps the head and the tail of a stream, in constant memory.
type boundedText struct {
	limit      int
	head, tail []byte
	total      int64
}

func (b *boundedText) write(p []byte) {
	b.total += int64(len(p))
	n := min(len(p), b.limit/2-len(b.head))
	b.head = append(b.head, p[:n]...)
	b.tail = append(b.tail, p[n:]...)
	if keep := b.limit - b.limit/2; len(b.tail) > 2*keep {
		b.tail = b.tail[:copy(b.tail, b.tail[len(b.tail)-keep:])]
	}
}

// text returns at most limit bytes of the stream, and how many were dropped from its middle.
func (b *boundedText) text(spillPath string) (string, int64) {
	if b.total <= int64(b.limit) {
		return validUTF8(append(b.head, b.tail...)), 0
	}
	where := ""
	if spillPath != "" && b.total > wire.MaxSpillBytes {
		where = "; the first 16 MiB are in " + spillPath
	} else if spillPath != "" {
		where = "; all of it is in " + spillPath
	}
	each := (b.limit - len(droppedNote(b.total, where))) / 2
	head, tail := b.head[:each], fromCharacterStart(b.tail[len(b.tail)-each:])
	head = head[:len(head)-unfinished(head)]
	dropped := b.total - int64(len(head)+len(tail))
	return validUTF8(head) + droppedNote(dropped, where) + validUTF8(tail), dropped
}

func droppedNote(bytes int64, where string) string {
	return fmt.Sprintf("\n[... %d bytes dropped%s ...]\n", bytes, where)
}

// fromCharacterStart skips the end of a character that began before p.
func fromCharacterStart(p []byte) []byte {
	for i := 1; i < utf8.UTFMax && len(p) > 0 && !utf8.RuneStart(p[0]); i++ {
		p = p[1:]
	}
	return p
}

// unfinished counts the bytes at the end of p that begin a character and do not complete it.
func unfinished(p []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(p); n++ {
		if rest := p[len(p)-n:]; utf8.RuneStart(rest[0]) {
			if !utf8.FullRune(rest) {
				return n
			}
			break
		}
	}
	return 0
}

// validUTF8 replaces each bad byte, so the result does not depend on how the stream was cut up.
func validUTF8(p []byte) string {
	if utf8.Valid(p) {
		return string(p)
	}
	return string([]rune(string(p)))
}

// textDecoder turns a stream's chunks into text, holding back a character that is split.
type textDecoder struct{ held []byte }

func (d *textDecoder) decode(chunk []byte) string {
	p := append(d.held, chunk...)
	whole := len(p) - unfinished(p)
	text := validUTF8(p[:whole])
	d.held = append([]byte(nil), p[whole:]...)
	return text
}

func (d *textDecoder) flush() string {
	text := validUTF8(d.held)
	d.held = nil
	return text
}

// shorten bounds a text whose sender should have.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
