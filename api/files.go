package api

import "time"

// The types of a File.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
	TypeOther     = "other"
)

// File is an entry in the workspace.
type File struct {
	Path       string    `json:"path" doc:"Relative to /workspace."`
	Name       string    `json:"name"`
	Type       string    `json:"type" doc:"file, directory, symlink or other."`
	SizeBytes  int64     `json:"size_bytes"`
	ModifiedAt time.Time `json:"modified_at"`
}

// EditRequest is a command for the text editor.
type EditRequest struct {
	Command       string  `json:"command" doc:"view, create, str_replace or insert."`
	Path          string  `json:"path" doc:"Relative to /workspace, or absolute and inside it."`
	ViewRange     []int   `json:"view_range,omitempty" doc:"view: the first and last line, from 1; -1 is the end."`
	MaxCharacters *int    `json:"max_characters,omitempty" doc:"view: return no more text than this."`
	FileText      *string `json:"file_text,omitempty" doc:"create: the whole file."`
	OldStr        *string `json:"old_str,omitempty" doc:"str_replace: text that occurs exactly once."`
	NewStr        *string `json:"new_str,omitempty" doc:"str_replace: what takes its place; nothing if absent."`
	InsertLine    *int    `json:"insert_line,omitempty" doc:"insert: the line to insert after; 0 is the top."`
	InsertText    *string `json:"insert_text,omitempty" doc:"insert: the new lines."`
}

// EditResult is the editor's answer. Which fields it has depends on the command.
type EditResult struct {
	Path    string `json:"path"`
	Content string `json:"content" doc:"view: the text, the listing, or base64 for an image or PDF. Otherwise a sentence that says what was done."`

	FileType   string `json:"file_type,omitempty" doc:"view: text, directory, image or pdf."`
	StartLine  *int   `json:"start_line,omitempty"`
	NumLines   *int   `json:"num_lines,omitempty"`
	TotalLines *int   `json:"total_lines,omitempty"`
	Truncated  bool   `json:"truncated,omitempty" doc:"view: the content stops early; ask for the rest with view_range."`

	IsFileUpdate *bool `json:"is_file_update,omitempty" doc:"create: the file existed."`

	OldStart *int     `json:"old_start,omitempty"`
	OldLines *int     `json:"old_lines,omitempty"`
	NewStart *int     `json:"new_start,omitempty"`
	NewLines *int     `json:"new_lines,omitempty"`
	Lines    []string `json:"lines,omitempty" doc:"str_replace and insert: the change, as the lines of a diff."`
}
