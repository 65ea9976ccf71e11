package wire

import (
	"encoding/json"
	"time"
)

// Op names an operation that the host asks of the guest.
type Op string

// The operations. Each gets one Reply, except OpCells.
const (
	OpBoot      Op = "boot"      // start the kernel; done once, for a template
	OpConfigure Op = "configure" // give a restored template to its session
	OpMount     Op = "mount"     // replace /mnt/servers; a tar follows as data
	OpCells     Op = "cells"     // from here on the stream carries Cells, one at a time
	OpWrite     Op = "write"     // the content follows as data
	OpRead      Op = "read"      // the content follows the Reply as data
	OpList      Op = "list"
	OpRemove    Op = "remove"
)

// Request opens a stream from the host.
type Request struct {
	Op       Op
	Boot     *Boot     `json:",omitempty"`
	Settings *Settings `json:",omitempty"`
	// Path is relative to the workspace. It is bytes because names need not be UTF-8.
	Path []byte `json:",omitempty"`
	// After and Limit choose a page of a listing.
	After []byte `json:",omitempty"`
	Limit int    `json:",omitempty"`
}

// Boot is what a template is made with.
type Boot struct {
	Preload []string
	Threads int // for BLAS and the like
}

// Settings are what one session changes in a template.
type Settings struct {
	Env         map[string]string
	MemoryBytes int64
	Processes   int
	// Lasting keeps the sandbox alive without a server, for the next one to take back.
	Lasting bool
	// SelfMeter asks for Outcome.Usage, on a host that has no cgroup to read it from.
	SelfMeter bool
}

// Fault says why an operation failed.
type Fault string

// The faults that the host tells apart.
const (
	FaultNotFound   Fault = "not_found"
	FaultOutside    Fault = "outside"
	FaultPermission Fault = "permission"
	FaultNotFile    Fault = "not_file"
	FaultNotDir     Fault = "not_dir"
	FaultDiskFull   Fault = "disk_full"
	FaultOther      Fault = "other"
)

// Reply answers a Request.
type Reply struct {
	Fault   Fault   `json:",omitempty"`
	Detail  string  `json:",omitempty"`
	Entries []Entry `json:",omitempty"` // the listing, or the one file read or written
	More    bool    `json:",omitempty"` // the listing has another page
	Existed bool    `json:",omitempty"` // the write replaced a file
}

// Entry describes a file.
type Entry struct {
	Name     []byte
	Mode     uint32 // an fs.FileMode
	Size     int64
	Modified time.Time
}

// Cell is code to run. The kernel reads the same JSON.
type Cell struct {
	ID         string          `json:"id"`
	Bash       bool            `json:"bash,omitempty"`
	Code       string          `json:"code"`
	Inputs     json.RawMessage `json:"inputs,omitempty"`
	WantOutput bool            `json:"want_output,omitempty"`
	// OutputBytes is how much text the host keeps of each stream and of the result.
	OutputBytes int64 `json:"output_bytes"`
	// Final ends the interpreter's work as a script's ends. No cell follows.
	Final bool `json:"final,omitempty"`
	// Rehearsal runs the kernel's own warm-up in place of Code.
	Rehearsal bool `json:"rehearsal,omitempty"`

	// PID 1 sets these for the kernel.
	Adopt   *Adoption `json:"adopt,omitempty"`
	Remount bool      `json:"remount,omitempty"`
}

// Adoption turns a template's kernel into a session's.
type Adoption struct {
	Env map[string]string `json:"env"`
}

// Outcome ends a cell. The kernel fills in the first group of fields, and
// PID 1 the second.
type Outcome struct {
	ID            string          `json:"id"`
	ExitCode      int             `json:"exit_code"`
	Result        *string         `json:"result,omitempty"`
	ResultDropped int64           `json:"result_dropped,omitempty"`
	Output        json.RawMessage `json:"output,omitempty"`
	Error         *Exception      `json:"error,omitempty"`
	// Limit is "memory", "disk" or "processes" if the cell failed by meeting it.
	Limit           string `json:"limit,omitempty"`
	DisplaysDropped int    `json:"displays_dropped,omitempty"`

	// Death says how the interpreter ended, if it did so without being asked.
	Death          string   `json:"death,omitempty"`
	StateLost      bool     `json:"state_lost,omitempty"`
	Changes        []Change `json:"changes,omitempty"`
	ChangesDropped int      `json:"changes_dropped,omitempty"`
	Usage          *Usage   `json:"usage,omitempty"`
}

// Exception is an error raised by the cell.
type Exception struct {
	Name      string `json:"name"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// MaxChanges bounds Outcome.Changes.
const MaxChanges = 1000

// Change is a file that was "created", "modified" or "deleted".
type Change struct {
	Path   []byte
	Size   int64
	Change string
}

// Usage is the guest's own account of a cell.
type Usage struct {
	CPU         time.Duration
	MemoryBytes int64
}

// ToolRequest opens a stream from the guest.
type ToolRequest struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// ToolFailure is why a tool call gave no result.
type ToolFailure struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// MaxSpillBytes bounds the copy that the guest keeps of a stream that was too
// long to return.
const MaxSpillBytes = 16 << 20

// SpillPath is where the guest keeps that copy, until the next long output.
func SpillPath(kind Kind) string {
	if kind == KindStderr {
		return "/tmp/cubby/stderr.txt"
	}
	return "/tmp/cubby/stdout.txt"
}
