package editor

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cubby/cubby/api"
)

const (
	byteOrderMark    = "\ufeff"
	maxDiffLines     = 200
	maxDiffLineBytes = 1000
	maxMatchesNamed  = 10
)

// splitText parts a file from its byte order mark. Bytes that are not UTF-8 stay as they are.
func splitText(path string, content []byte) (mark, text string, err error) {
	if bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return "", "", invalid("path: %q is UTF-16, and the editor works on UTF-8; convert it with `iconv -f utf-16 -t utf-8`", path)
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return "", "", invalid("path: %q is not text; read it with code, or download it", path)
	}
	text, marked := strings.CutPrefix(string(content), byteOrderMark)
	if marked {
		mark = byteOrderMark
	}
	return mark, text, nil
}

func countLines(text string) int {
	if text == "" || strings.HasSuffix(text, "\n") {
		return strings.Count(text, "\n")
	}
	return strings.Count(text, "\n") + 1
}

// inStyleOf gives new text the line ends of a file that has only CRLF. Models write LF.
func inStyleOf(file, text string) string {
	if crlf := strings.Count(file, "\r\n"); crlf == 0 || crlf != strings.Count(file, "\n") {
		return text
	}
	return withCRLF(text)
}

func withCRLF(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
}

func change(ctx context.Context, files Files, request api.EditRequest) (api.EditResult, error) {
	content, err := files.Read(ctx, request.Path)
	if err != nil {
		return api.EditResult{}, err
	}
	mark, before, err := splitText(request.Path, content)
	if err != nil {
		return api.EditResult{}, err
	}
	edit := insert
	if request.Command == "str_replace" {
		edit = replace
	}
	after, err := edit(before, request)
	if err != nil {
		return api.EditResult{}, err
	}
	if _, err := write(ctx, files, request.Path, mark+after); err != nil {
		return api.EditResult{}, err
	}
	return describeChange(request.Path, before, after), nil
}

func replace(text string, request api.EditRequest) (string, error) {
	old, replacement := *request.OldStr, ""
	if request.NewStr != nil {
		replacement = *request.NewStr
	}
	if old == "" {
		return "", invalid("old_str: it is empty; give the text to replace, or use insert")
	}
	old, replacement = inStyleOf(text, old), inStyleOf(text, replacement)
	if !strings.Contains(text, old) && strings.Contains(text, withCRLF(old)) { // a file with both kinds of line end
		old, replacement = withCRLF(old), withCRLF(replacement)
	}
	var lines []int
	// Matches may overlap, as "aa" does in "aaa".
	for from := 0; len(lines) < maxMatchesNamed; from++ {
		i := strings.Index(text[from:], old)
		if i < 0 {
			break
		}
		from += i
		lines = append(lines, 1+strings.Count(text[:from], "\n"))
	}
	switch len(lines) {
	case 0:
		return "", invalid("old_str: it is not in %q, and nothing was changed; view the file and copy the text exactly, spaces included", request.Path)
	case 1:
		return strings.Replace(text, old, replacement, 1), nil
	}
	return "", invalid("old_str: it occurs more than once in %q, at lines %v, and nothing was changed; include more of the text around it", request.Path, lines)
}

func insert(text string, request api.EditRequest) (string, error) {
	lines := slices.Collect(strings.Lines(text))
	at := *request.InsertLine
	if at < 0 || at > len(lines) {
		return "", invalid("insert_line: %d is not in the file; give a number from 0, the top, to %d", at, len(lines))
	}
	added := *request.InsertText
	switch atOpenEnd := at == len(lines) && at > 0 && !strings.HasSuffix(text, "\n"); {
	case added == "":
	case atOpenEnd:
		added = "\n" + added
	case !strings.HasSuffix(added, "\n"):
		added += "\n"
	}
	return strings.Join(slices.Insert(lines, at, inStyleOf(text, added)), ""), nil
}

// describeChange gives the one run of lines that differs, as a hunk of a diff.
func describeChange(path, before, after string) api.EditResult {
	removed, added := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	start := 1
	for len(removed) > 0 && len(added) > 0 && removed[0] == added[0] {
		removed, added, start = removed[1:], added[1:], start+1
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	result := api.EditResult{
		Path: path, Content: fmt.Sprintf("Edited %s at line %d.", path, start),
		OldStart: &start, OldLines: new(len(removed)), NewStart: &start, NewLines: new(len(added)),
	}
	for i, lines := range [][]string{removed, added} {
		for _, line := range lines[:min(len(lines), maxDiffLines)] {
			line = strings.TrimRight(line, "\r\n")
			result.Truncated = result.Truncated || len(line) > maxDiffLineBytes || len(lines) > maxDiffLines
			result.Lines = append(result.Lines, "-+"[i:i+1]+strings.ToValidUTF8(line[:min(len(line), maxDiffLineBytes)], "\ufffd"))
		}
	}
	return result
}
