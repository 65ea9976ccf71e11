package api

import (
	"errors"
	"fmt"
	"net/http"
)

// Code says what kind of failure a request met.
type Code string

// The error codes. Clients must expect new ones.
const (
	InvalidRequest Code = "invalid_request"
	Unauthorized   Code = "unauthorized"
	Forbidden      Code = "forbidden"
	NotFound       Code = "not_found"
	Conflict       Code = "conflict"
	SessionExpired Code = "session_expired"
	TooLarge       Code = "too_large"
	Unschedulable  Code = "unschedulable"
	Overloaded     Code = "overloaded"
	Unavailable    Code = "unavailable"
	DiskFull       Code = "disk_full"
)

var httpStatus = map[Code]int{
	InvalidRequest: http.StatusBadRequest,
	Unauthorized:   http.StatusUnauthorized,
	Forbidden:      http.StatusForbidden,
	NotFound:       http.StatusNotFound,
	Conflict:       http.StatusConflict,
	SessionExpired: http.StatusGone,
	TooLarge:       http.StatusRequestEntityTooLarge,
	Unschedulable:  http.StatusUnprocessableEntity,
	Overloaded:     http.StatusTooManyRequests,
	Unavailable:    http.StatusServiceUnavailable,
	DiskFull:       http.StatusInsufficientStorage,
}

// HTTPStatus returns the status that goes with the code.
func (c Code) HTTPStatus() int {
	if status, ok := httpStatus[c]; ok {
		return status
	}
	return http.StatusServiceUnavailable
}

// Error is the failure of a request. Code that fails is not an Error: it
// gives an Execution with a Status.
type Error struct {
	Code    Code   `json:"code" doc:"invalid_request, unauthorized, forbidden, not_found, conflict, session_expired, too_large, unschedulable, overloaded, unavailable or disk_full."`
	Message string `json:"message" doc:"The cause, and what to do about it."`
}

// ErrorResponse is the body of every 4xx and 5xx answer.
type ErrorResponse struct {
	Error Error `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the Error in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
