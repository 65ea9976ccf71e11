// Package testmcp is a real MCP server for tests. Build compiles it as a
// program; NewServer and Handler run it inside a test.
package testmcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxRows      = 1_000_000
	maxTextBytes = 128 << 20
)

// NewServer returns the server. Its tool "charge" ends the process that runs it.
func NewServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "demo", Version: "1"}, nil)
	// The SDK's typed tools pass numbers through float64, so echo reads raw JSON.
	s.AddTool(&mcp.Tool{
		Name:         "echo",
		Description:  "Give v back exactly as it came.",
		InputSchema:  json.RawMessage(`{"type": "object", "properties": {"v": {}}, "required": ["v"]}`),
		OutputSchema: json.RawMessage(`{"type": "object", "properties": {"result": {}}, "required": ["result"]}`),
	}, echo)
	mcp.AddTool(s, &mcp.Tool{Name: "fail", Description: "Report a failure."}, fail)
	mcp.AddTool(s, &mcp.Tool{Name: "sleep", Description: "Wait, then give the seconds back."}, sleep)
	mcp.AddTool(s, &mcp.Tool{Name: "env", Description: "Read a variable of the server's environment; null if unset."}, env)
	mcp.AddTool(s, &mcp.Tool{Name: "rows", Description: "List rows, with ids from 1."}, rows)
	mcp.AddTool(s, &mcp.Tool{Name: "charge", Description: "Append a line to a file, and exit without replying."}, charge)
	mcp.AddTool(s, &mcp.Tool{Name: "text", Description: "Give text back, repeated, as one text block."}, text)
	mcp.AddTool(s, &mcp.Tool{Name: "pid", Description: "Give the server's process id."}, pid)
	mcp.AddTool(s, &mcp.Tool{Name: "print", Description: "Write text, repeated, to the server's stdout or stderr."}, printNoise)
	return s
}

// Handler serves s over streamable HTTP. A token that is not empty is required
// of every request, as a bearer token.
func Handler(s *mcp.Server, token string, options *mcp.StreamableHTTPOptions) http.Handler {
	serve := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, options)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token != "" && r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, "wrong bearer token", http.StatusUnauthorized)
			return
		}
		serve.ServeHTTP(w, r)
	})
}

// wrapped is how servers return what is not an object. Code gets Result itself.
type wrapped[T any] struct {
	Result T `json:"result"`
}

func echo(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var in struct{ V json.RawMessage }
	result := &mcp.CallToolResult{}
	if err := json.Unmarshal(request.Params.Arguments, &in); err != nil || in.V == nil {
		result.SetError(errors.New("pass v"))
		return result, nil
	}
	result.Content = []mcp.Content{&mcp.TextContent{Text: string(in.V)}}
	result.StructuredContent = wrapped[json.RawMessage]{in.V}
	return result, nil
}

type failInput struct {
	Message string `json:"message,omitempty"`
}

func fail(_ context.Context, _ *mcp.CallToolRequest, in failInput) (*mcp.CallToolResult, any, error) {
	if in.Message != "" {
		return nil, nil, errors.New(in.Message)
	}
	return nil, nil, errors.New("failed on purpose")
}

type sleepInput struct {
	Seconds float64 `json:"seconds"`
}

func sleep(ctx context.Context, _ *mcp.CallToolRequest, in sleepInput) (*mcp.CallToolResult, wrapped[float64], error) {
	select {
	case <-time.After(time.Duration(in.Seconds * float64(time.Second))):
	case <-ctx.Done():
	}
	return nil, wrapped[float64]{in.Seconds}, ctx.Err()
}

type envInput struct {
	Name string `json:"name"`
}

func env(_ context.Context, _ *mcp.CallToolRequest, in envInput) (_ *mcp.CallToolResult, out wrapped[*string], _ error) {
	if value, set := os.LookupEnv(in.Name); set {
		out.Result = &value
	}
	return nil, out, nil
}

type rowsInput struct {
	Count int `json:"count"`
}

type row struct {
	ID     int    `json:"id"`
	Name   string `json:"name"`
	Amount int    `json:"amount"`
}

func rows(_ context.Context, _ *mcp.CallToolRequest, in rowsInput) (_ *mcp.CallToolResult, out wrapped[[]row], _ error) {
	if in.Count < 0 || in.Count > maxRows {
		return nil, out, fmt.Errorf("count must be from 0 to %d", maxRows)
	}
	out.Result = make([]row, in.Count)
	for i := range out.Result {
		id := i + 1
		out.Result[i] = row{ID: id, Name: fmt.Sprintf("row %d", id), Amount: 10 * id}
	}
	return nil, out, nil
}

type chargeInput struct {
	Path string `json:"path"`
}

func charge(_ context.Context, _ *mcp.CallToolRequest, in chargeInput) (*mcp.CallToolResult, any, error) {
	f, err := os.OpenFile(in.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, err = f.WriteString("charged\n")
		err = errors.Join(err, f.Close())
	}
	if err == nil {
		os.Exit(1)
	}
	return nil, nil, err
}

type textInput struct {
	Text  string `json:"text"`
	Times int    `json:"times,omitempty" jsonschema:"1 if left out"`
}

func (in textInput) repeated() (string, error) {
	times := max(1, in.Times)
	if len(in.Text) > maxTextBytes/times {
		return "", fmt.Errorf("text, repeated, must be at most %d bytes", maxTextBytes)
	}
	return strings.Repeat(in.Text, times), nil
}

func text(_ context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, any, error) {
	all, err := in.repeated()
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: all}}}, nil, err
}

func pid(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, wrapped[int], error) {
	return nil, wrapped[int]{os.Getpid()}, nil
}

type printInput struct {
	textInput
	Stderr bool `json:"stderr,omitempty"`
}

func printNoise(_ context.Context, _ *mcp.CallToolRequest, in printInput) (_ *mcp.CallToolResult, written wrapped[int], _ error) {
	stream := os.Stdout
	if in.Stderr {
		stream = os.Stderr
	}
	all, err := in.repeated()
	if err == nil {
		written.Result, err = stream.WriteString(all)
	}
	return nil, written, err
}
