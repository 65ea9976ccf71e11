package tools

import "fmt"

// The kinds of Error.
const (
	// KindError means that the call failed, and its outcome is known.
	KindError = "error"
	// KindUnknown means that the call was sent and may have taken effect.
	KindUnknown = "unknown"
	// KindDenied means that the call was not allowed, and was not sent.
	KindDenied = "denied"
)

// An Error is a failed call. Its message holds no credentials, so it may enter a sandbox.
type Error struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

func failure(format string, args ...any) *Error {
	return &Error{Kind: KindError, Message: fmt.Sprintf(format, args...)}
}

func unknownOutcome(name, cause string) *Error {
	return &Error{Kind: KindUnknown, Message: fmt.Sprintf(
		"%s: outcome unknown: %s. The call may have taken effect and was not sent again; check before you repeat it", name, cause)}
}
