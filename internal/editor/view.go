package editor

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cubby/cubby/api"
)

const maxListed = 1000

func view(ctx context.Context, files Files, request api.EditRequest, limit int) (api.EditResult, error) {
	result := api.EditResult{Path: request.Path}
	if request.MaxCharacters != nil {
		if limit = *request.MaxCharacters; limit < 1 {
			return result, invalid("max_characters: it must be at least 1")
		}
	}
	content, err := files.Read(ctx, request.Path)
	switch kind := http.DetectContentType(content); {
	case errors.Is(err, ErrNotFile):
		result.FileType = "directory"
		room := maxListed
		result.Content, result.Truncated, err = listing(ctx, files, request.Path, 2, &room)
	case err != nil:
	case kind == "application/pdf":
		result.FileType, result.Content = "pdf", base64.StdEncoding.EncodeToString(content)
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind):
		result.FileType, result.Content = "image", base64.StdEncoding.EncodeToString(content)
	default:
		return viewText(request, content, limit)
	}
	if err == nil && request.ViewRange != nil {
		err = invalid("view_range: %q is not text, so it has no lines; leave it out", request.Path)
	}
	return result, err
}

func viewText(request api.EditRequest, content []byte, limit int) (api.EditResult, error) {
	_, text, err := splitText(request.Path, content)
	if err != nil {
		return api.EditResult{}, err
	}
	lines := slices.Collect(strings.Lines(text))
	first, last := 1, len(lines)
	if r := request.ViewRange; r != nil {
		if len(r) != 2 || r[0] < 1 || r[0] > max(1, len(lines)) || r[1] != -1 && r[1] < r[0] {
			return api.EditResult{}, invalid("view_range: %v is not a range of the file's %d lines; give [first, last], from 1, with -1 for the end", r[:min(len(r), 4)], len(lines))
		}
		if first = r[0]; r[1] != -1 {
			last = min(last, r[1])
		}
	}
	shown := strings.Join(lines[first-1:last], "")
	result := api.EditResult{Path: request.Path, FileType: "text", StartLine: &first, TotalLines: new(len(lines))}
	if result.Truncated = utf8.RuneCountInString(shown) > limit; result.Truncated {
		end := 0
		for range limit {
			_, size := utf8.DecodeRuneInString(shown[end:])
			end += size
		}
		shown = shown[:end]
		// Whole lines, so that the next view_range can go on from here.
		if cut := strings.LastIndexByte(shown, '\n'); cut >= 0 {
			shown = shown[:cut+1]
		}
	}
	result.Content, result.NumLines = shown, new(countLines(shown))
	return result, nil
}

// listing names a directory's entries, to a depth. It does not go into hidden directories.
func listing(ctx context.Context, files Files, dir string, depth int, room *int) (text string, truncated bool, err error) {
	page, err := files.List(ctx, dir, maxListed)
	if err != nil {
		return "", false, err
	}
	var out strings.Builder
	for _, file := range page.Items {
		if *room--; *room < 0 {
			return out.String(), true, nil
		}
		if file.Type != api.TypeDirectory {
			out.WriteString(file.Path + "\n")
			continue
		}
		out.WriteString(file.Path + "/\n")
		if depth > 1 && !strings.HasPrefix(file.Name, ".") {
			// A directory that cannot be read is listed without its contents.
			below, cut, _ := listing(ctx, files, file.Path, depth-1, room)
			out.WriteString(below)
			truncated = truncated || cut
		}
	}
	return out.String(), truncated || page.Next != nil, nil
}
