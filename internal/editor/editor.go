// Package editor is the text editor that models know: view, create, str_replace and insert.
package editor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cubby/cubby/api"
)

// MaxFileBytes bounds the files that the editor reads and writes.
const MaxFileBytes = 16 << 20

// ErrNotFile is in the chain of a Read's error if the path is not a regular file.
var ErrNotFile = errors.New("not a regular file")

// Files is the workspace.
type Files interface {
	Read(ctx context.Context, path string) ([]byte, error)
	Write(ctx context.Context, path string, content []byte) (existed bool, err error)
	List(ctx context.Context, dir string, limit int) (api.List[api.File], error)
}

// commands lists each command's required fields, and then its optional ones.
var commands = map[string]struct{ required, optional []string }{
	"view":        {nil, []string{"view_range", "max_characters"}},
	"create":      {[]string{"file_text"}, nil},
	"str_replace": {[]string{"old_str"}, []string{"new_str"}},
	"insert":      {[]string{"insert_line", "insert_text"}, nil},
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.InvalidRequest, format, args...)
}

// Apply carries out a command. viewLimit is how many characters a view returns unless it says otherwise.
func Apply(ctx context.Context, files Files, request api.EditRequest, viewLimit int) (api.EditResult, error) {
	if err := checkFields(request); err != nil {
		return api.EditResult{}, err
	}
	switch request.Command {
	case "view":
		return view(ctx, files, request, viewLimit)
	case "create":
		existed, err := write(ctx, files, request.Path, *request.FileText)
		return api.EditResult{Path: request.Path, Content: fmt.Sprintf("Wrote %s.", request.Path), IsFileUpdate: &existed}, err
	}
	return change(ctx, files, request)
}

func checkFields(r api.EditRequest) error {
	command, known := commands[r.Command]
	if !known {
		return invalid("command: there is no command %.100q; use view, create, str_replace or insert", r.Command)
	}
	for _, field := range []struct {
		name  string
		given bool
	}{
		{"view_range", r.ViewRange != nil}, {"max_characters", r.MaxCharacters != nil}, {"file_text", r.FileText != nil},
		{"old_str", r.OldStr != nil}, {"new_str", r.NewStr != nil}, {"insert_line", r.InsertLine != nil}, {"insert_text", r.InsertText != nil},
	} {
		required := slices.Contains(command.required, field.name)
		if required && !field.given {
			return invalid("%s: %s requires it; add it", field.name, r.Command)
		}
		if field.given && !required && !slices.Contains(command.optional, field.name) {
			return invalid("%s: %s does not take it; its fields are %v", field.name, r.Command, slices.Concat([]string{"path"}, command.required, command.optional))
		}
	}
	return nil
}

func write(ctx context.Context, files Files, path, text string) (existed bool, err error) {
	if len(text) > MaxFileBytes {
		return false, api.Errorf(api.TooLarge, "%q would be over the editor's limit of 16 MiB; upload it instead", path)
	}
	return files.Write(ctx, path, []byte(text))
}
