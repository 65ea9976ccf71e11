// Package api holds the types of Cubby's HTTP API, version 1. The OpenAPI
// document is made from them.
package api

import (
	"encoding/json"
	"strings"
	"time"
)

// List is one page of a listing.
type List[T any] struct {
	Items []T     `json:"items" nullable:"false"`
	Next  *string `json:"next" doc:"Send as ?cursor= to get the next page; null on the last."`
}

// SessionIDPrefix starts every session's id, and no session's name.
const SessionIDPrefix = "ses_"

// IsSessionID tells an id from a name.
func IsSessionID(ref string) bool { return strings.HasPrefix(ref, SessionIDPrefix) }

// SessionOptions describe the sandbox that a session or a one-shot run gets.
type SessionOptions struct {
	Name      string            `json:"name,omitempty" doc:"Can stand for the id. Up to 128 letters, digits, dots, dashes and underscores."`
	Image     string            `json:"image,omitempty" doc:"data (the default) or slim."`
	Env       map[string]string `json:"env,omitempty" doc:"Environment variables, for Python and bash alike."`
	Metadata  json.RawMessage   `json:"metadata,omitempty" doc:"An object of your own labels, returned with the session."`
	Limits    *LimitOptions     `json:"limits,omitempty"`
	Ephemeral bool              `json:"ephemeral,omitempty" doc:"Delete the session once it has been unused for a minute, and when the server stops."`
}

// LimitOptions override the server's default limits.
type LimitOptions struct {
	CPUs        *float64 `json:"cpus,omitempty"`
	MemoryBytes *int64   `json:"memory_bytes,omitempty"`
	DiskBytes   *int64   `json:"disk_bytes,omitempty"`
	Processes   *int     `json:"processes,omitempty" doc:"Processes and threads together."`
}

// Limits are the limits in force.
type Limits struct {
	CPUs        float64 `json:"cpus"`
	MemoryBytes int64   `json:"memory_bytes"`
	DiskBytes   int64   `json:"disk_bytes"`
	Processes   int     `json:"processes"`
}

// SessionState says whether a session holds a live sandbox.
type SessionState string

// The states of a session.
const (
	Running SessionState = "running"
	Paused  SessionState = "paused"
)

// Session is a sandbox whose variables, shell and files last between calls.
type Session struct {
	ID        string          `json:"id"`
	Name      *string         `json:"name"`
	State     SessionState    `json:"state" doc:"running, or paused: it holds no process, and the next call wakes it."`
	Image     Image           `json:"image"`
	Limits    Limits          `json:"limits"`
	Metadata  json.RawMessage `json:"metadata"`
	Node      string          `json:"node" doc:"The machine that holds it."`
	CreatedAt time.Time       `json:"created_at"`
	ExpiresAt time.Time       `json:"expires_at"`
}

// Image identifies a root file system.
type Image struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Health is the answer of a server that is ready for work.
type Health struct {
	Status    string `json:"status"`
	PoolReady int    `json:"pool_ready" doc:"Warm sandboxes waiting in the pool."`
}
