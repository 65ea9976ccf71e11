package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/wire"
)

// The exit codes of cells that did not end by themselves, as a shell would give them.
const (
	exitTimeout     = 124
	exitInterrupted = 130
	exitKilled      = 137
)

const (
	maxErrorBytes = 16 << 10
	variablesGone = "variables are gone, and files remain"
)

// judge turns the guest's account of a cell into a result.
func (e *execution) judge(result *api.Execution, outcome wire.Outcome) {
	result.StateLost = outcome.StateLost
	result.Files = changedFiles(outcome.Changes)
	var raised api.CodeError
	if said := outcome.Error; said != nil {
		raised = api.CodeError{
			Name: shorten(said.Name, 256), Message: shorten(said.Message, maxErrorBytes), Traceback: shorten(said.Traceback, maxErrorBytes),
		}
	}
	aftermath := "variables are kept"
	if outcome.StateLost {
		aftermath = "the interpreter had to be restarted, so " + variablesGone
	}
	switch failed := outcome.ExitCode != 0 || outcome.Death != ""; {
	// A shell reports the status of its last command, and Python code may catch the interrupt.
	case e.stopReason != "":
		e.conclude(result, e.stopReason, raised, aftermath)
	case failed && outcome.Limit == api.LimitMemory:
		e.conclude(result, api.StatusOutOfMemory, raised, aftermath)
	case outcome.Death != "":
		message := shorten(outcome.Death, maxErrorBytes) + ". It was restarted: " + variablesGone
		fail(result, api.StatusCrashed, outcome.ExitCode, "", replace(raised, "InterpreterExited", message))
	case failed:
		e.reportFailure(result, outcome, raised)
	default:
		e.reportSuccess(result, outcome)
	}
}

// judgeLoss describes a cell during which the whole sandbox went.
func (e *execution) judgeLoss(result *api.Execution, oomKilled bool) {
	const aftermath = "the sandbox had to be replaced, so variables and files are gone"
	result.StateLost = true
	switch {
	case oomKilled:
		e.conclude(result, api.StatusOutOfMemory, api.CodeError{}, aftermath)
	case e.stopReason != "":
		e.conclude(result, e.stopReason, api.CodeError{}, aftermath)
	default:
		fail(result, api.StatusCrashed, exitKilled, "", replace(api.CodeError{}, "SandboxCrashed", "the sandbox stopped answering; "+aftermath))
	}
}

// conclude describes a cell that was ended from outside.
func (e *execution) conclude(result *api.Execution, status api.Status, raised api.CodeError, aftermath string) {
	if e.session == nil {
		aftermath = ""
	} else {
		aftermath = "; " + aftermath
	}
	switch status {
	case api.StatusTimeout:
		message := fmt.Sprintf("the code was stopped at its time limit of %s%s. Do less in one cell, or raise timeout_ms", e.timeout, aftermath)
		fail(result, status, exitTimeout, api.LimitWallTime, replace(raised, "TimeoutError", message))
	case api.StatusOutOfMemory:
		message := fmt.Sprintf("out of memory, limit %s%s. Process the data in chunks, or raise limits.memory_bytes", size(e.limits.MemoryBytes), aftermath)
		fail(result, status, exitKilled, api.LimitMemory, replace(raised, "MemoryError", message))
	default:
		fail(result, status, exitInterrupted, "", replace(raised, "KeyboardInterrupt", "the code was interrupted"+aftermath))
	}
}

func (e *execution) reportFailure(result *api.Execution, outcome wire.Outcome, raised api.CodeError) {
	if raised.Name == "" {
		raised = replace(raised, "ExitCode", fmt.Sprintf("the command exited with code %d", outcome.ExitCode))
	}
	limit, advice := outcome.Limit, ""
	switch limit {
	case api.LimitDisk:
		advice = fmt.Sprintf("\nThe disk limit is %s, for the workspace and /tmp together; delete files that are no longer needed.", size(e.limits.DiskBytes))
	case api.LimitProcesses:
		advice = fmt.Sprintf("\nThe limit is %d processes and threads; wait for some to end, or use a pool.", e.limits.Processes)
	default:
		limit = ""
	}
	raised.Message += advice
	fail(result, api.StatusError, outcome.ExitCode, limit, raised)
}

func (e *execution) reportSuccess(result *api.Execution, outcome wire.Outcome) {
	result.Status, result.ExitCode = api.StatusOK, new(0)
	if outcome.Result != nil {
		// The kernel has cut it to size, with a note that fits in this margin.
		result.Result = new(shorten(*outcome.Result, int(e.outputBytes)+64))
	}
	if e.contract == nil {
		return
	}
	output := json.RawMessage(cmp.Or(validUTF8(outcome.Output), "null"))
	if mismatch := e.contract.check(output); mismatch != nil {
		fail(result, api.StatusError, 1, "", replace(api.CodeError{}, "OutputContractError", mismatch.Error()))
		return
	}
	result.Output = output
}

func fail(result *api.Execution, status api.Status, exitCode int, limit string, cause api.CodeError) {
	if exitCode < 1 || exitCode > 255 {
		exitCode = 1
	}
	result.Status, result.ExitCode, result.Error = status, &exitCode, &cause
	if limit != "" {
		result.Limit = &limit
	}
}

// replace gives an exception a new name and message, and keeps the lines that say where it was raised.
func replace(raised api.CodeError, name, message string) api.CodeError {
	lines := slices.Collect(strings.Lines(raised.Traceback))
	for len(lines) > 0 && !strings.HasPrefix(lines[len(lines)-1], "  ") {
		lines = lines[:len(lines)-1]
	}
	return api.CodeError{Name: name, Message: message, Traceback: strings.Join(lines, "") + name + ": " + message + "\n"}
}

func size(bytes int64) string { return strings.Replace(humanize.IBytes(uint64(bytes)), ".0", "", 1) }

// changedFiles keeps the changes that make sense, since callers use the paths on their own disks.
func changedFiles(changes []wire.Change) []api.FileChange {
	files := []api.FileChange{}
	for _, c := range changes[:min(len(changes), wire.MaxChanges)] {
		known := c.Change == api.Created || c.Change == api.Modified || c.Change == api.Deleted
		if known && len(c.Path) <= maxPathBytes && filepath.IsLocal(string(c.Path)) {
			files = append(files, api.FileChange{Path: string(c.Path), SizeBytes: max(0, c.Size), Change: c.Change})
		}
	}
	return files
}

// addTruncation adds what the guest dropped to what the collector did.
func addTruncation(result *api.Execution, outcome wire.Outcome) {
	t := result.Truncated
	t.ResultBytes, t.Files = max(0, outcome.ResultDropped), max(0, outcome.ChangesDropped)
	t.Displays += max(0, outcome.DisplaysDropped)
	if *t == (api.Truncation{}) {
		result.Truncated = nil
	}
}
