package api

import "encoding/json"

// The languages that code can be written in.
const (
	Python = "python"
	Bash   = "bash"
)

// Request is a cell of code to run.
type Request struct {
	Code         string          `json:"code"`
	Language     string          `json:"language,omitempty" doc:"python (the default) or bash."`
	TimeoutMS    *int64          `json:"timeout_ms,omitempty" doc:"Tool time counts; time in the queue does not."`
	Inputs       json.RawMessage `json:"inputs,omitempty" doc:"Any JSON, bound to the variable inputs (in bash, as text)."`
	OutputSchema json.RawMessage `json:"output_schema,omitempty" doc:"A JSON Schema for the last expression, which then comes back as output. {} takes anything."`
	Final        bool            `json:"final,omitempty" doc:"In an ephemeral session: end as a script does, and take no more cells. A one-shot run always does."`
}

// OneShotRequest is a Request for a fresh sandbox that is gone afterwards.
type OneShotRequest struct {
	Request
	SessionOptions
	Files  map[string]string `json:"files,omitempty" doc:"Files to put in the workspace first: path to base64."`
	Engine string            `json:"engine,omitempty" doc:"gvisor (the default)."`
}

// Status says how an execution ended.
type Status string

// The statuses of an execution.
const (
	StatusOK          Status = "ok"
	StatusError       Status = "error"
	StatusTimeout     Status = "timeout"
	StatusInterrupted Status = "interrupted"
	StatusOutOfMemory Status = "out_of_memory"
	StatusCrashed     Status = "crashed"
)

// The limits that can end an execution.
const (
	LimitWallTime  = "wall_time"
	LimitMemory    = "memory"
	LimitDisk      = "disk"
	LimitProcesses = "processes"
)

// Execution is the outcome of a Request.
type Execution struct {
	ID        string          `json:"id"`
	Session   *string         `json:"session" doc:"Null for a one-shot run."`
	Status    Status          `json:"status" doc:"ok, error, timeout, interrupted, out_of_memory or crashed."`
	Limit     *string         `json:"limit" doc:"The limit that ended it: wall_time, memory, disk or processes."`
	Stdout    string          `json:"stdout"`
	Stderr    string          `json:"stderr"`
	ExitCode  *int            `json:"exit_code" doc:"0 exactly when status is ok."`
	Result    *string         `json:"result" doc:"The last expression as text."`
	Output    json.RawMessage `json:"output" doc:"The last expression as JSON, when output_schema was sent."`
	Displays  []Display       `json:"displays" nullable:"false" doc:"Rich outputs in order, each {mime type: data}, binary as base64."`
	Error     *CodeError      `json:"error"`
	Files     []FileChange    `json:"files" nullable:"false"`
	Calls     []Call          `json:"calls" nullable:"false"`
	Logs      []LogRecord     `json:"logs" nullable:"false"`
	Truncated *Truncation     `json:"truncated"`
	StateLost bool            `json:"state_lost" doc:"True when variables are gone: on the execution that lost them, else on the first one after the loss."`
	Usage     Usage           `json:"usage"`
}

// Display is one rich output, by MIME type. Values are strings, except for JSON types.
type Display map[string]json.RawMessage

// CodeError is the failure of the code that was run.
type CodeError struct {
	Name      string `json:"name"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// The ways in which a file can change.
const (
	Created  = "created"
	Modified = "modified"
	Deleted  = "deleted"
)

// FileChange is a file in the workspace that differs from before the execution.
type FileChange struct {
	Path      string  `json:"path"`
	SizeBytes int64   `json:"size_bytes"`
	Change    string  `json:"change" doc:"created, modified or deleted."`
	Content   *string `json:"content,omitempty" doc:"One-shot runs only: base64, for as many files as fit in 16 MiB."`
}

// The statuses of a tool call.
const (
	CallRunning = "running"
	CallOK      = "ok"
	CallError   = "error"
	CallUnknown = "unknown"
)

// Call is a tool call, without its result.
type Call struct {
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Arguments  json.RawMessage `json:"arguments" doc:"Null once the arguments of an execution's calls pass 1 MiB together."`
	Status     string          `json:"status" doc:"running, ok, error, denied, or unknown: it was sent, and its fate is not known."`
	Kind       string          `json:"kind"`
	Session    *string         `json:"session"`
	Execution  string          `json:"execution"`
	DurationMS int64           `json:"duration_ms"`
}

// LogRecord is a record from sandbox.log or logging.
type LogRecord struct {
	Time    string          `json:"time" format:"date-time"`
	Level   string          `json:"level"`
	Logger  string          `json:"logger"`
	Message string          `json:"message"`
	Fields  json.RawMessage `json:"fields,omitempty"`
}

// Truncation counts what was left out of an Execution.
type Truncation struct {
	StdoutBytes int64 `json:"stdout_bytes" doc:"Dropped from the middle."`
	StderrBytes int64 `json:"stderr_bytes" doc:"Dropped from the middle."`
	ResultBytes int64 `json:"result_bytes,omitempty" doc:"Dropped from the middle."`
	Displays    int   `json:"displays,omitempty"`
	Files       int   `json:"files,omitempty"`
	FileContent int   `json:"file_contents,omitempty" doc:"Files of a one-shot run that are listed without content."`
	Calls       int   `json:"calls,omitempty"`
	Logs        int   `json:"logs,omitempty"`
}

// Usage is what an execution consumed.
type Usage struct {
	WallMS          int64 `json:"wall_ms"`
	CPUMS           int64 `json:"cpu_ms"`
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}

// The names of the server-sent events of a streamed execution.
const (
	EventStdout    = "stdout"    // data: Text
	EventStderr    = "stderr"    // data: Text
	EventDisplay   = "display"   // data: Display
	EventToolCall  = "tool_call" // data: Call
	EventExecution = "execution" // data: Execution; the last event
	EventError     = "error"     // data: ErrorResponse; the last event, if the request failed after it began
)

// Text is a piece of streamed output.
type Text struct {
	Text string `json:"text"`
}

// Interruption is the answer to an interrupt.
type Interruption struct {
	Interrupted bool `json:"interrupted" doc:"False if no cell was running."`
}
