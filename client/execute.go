package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/cubby/cubby/api"
)

// Event is something that a running cell did. One of its fields is set.
type Event struct {
	Stdout, Stderr string
	Display        api.Display
	Call           *api.Call
}

// Execute runs a cell in a session. Ending ctx interrupts it.
func (c *Client) Execute(ctx context.Context, session string, request api.Request) (api.Execution, error) {
	return answer[api.Execution](c.post(ctx, sessionPath(session)+"/execute", request, "application/json"))
}

// ExecuteOnce runs code in a fresh sandbox, which is gone afterwards.
func (c *Client) ExecuteOnce(ctx context.Context, request api.OneShotRequest) (api.Execution, error) {
	return answer[api.Execution](c.post(ctx, "/v1/execute", request, "application/json"))
}

// Stream is Execute that also passes each event to listen as it happens.
func (c *Client) Stream(ctx context.Context, session string, request api.Request, listen func(Event)) (result api.Execution, err error) {
	response, err := c.post(ctx, sessionPath(session)+"/execute", request, "text/event-stream")
	if err != nil {
		return result, err
	}
	defer func() { _ = response.Body.Close() }() // nothing was written
	lines := bufio.NewReader(response.Body)
	var name string
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return result, fmt.Errorf("the connection ended before the execution did (%w); the server may have been killed, so check what the code did before you run it again", err)
		}
		field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": "))
		switch {
		case string(field) == "event":
			name = string(value)
		case string(field) != "data":
		case name == api.EventExecution:
			err := json.Unmarshal(value, &result)
			return result, err
		default:
			if err := dispatch(name, value, listen); err != nil {
				return result, err
			}
		}
	}
}

func dispatch(name string, data []byte, listen func(Event)) (err error) {
	var event Event
	var text api.Text
	switch name {
	case api.EventStdout:
		err = json.Unmarshal(data, &text)
		event.Stdout = text.Text
	case api.EventStderr:
		err = json.Unmarshal(data, &text)
		event.Stderr = text.Text
	case api.EventDisplay:
		err = json.Unmarshal(data, &event.Display)
	case api.EventToolCall:
		err = json.Unmarshal(data, &event.Call)
	case api.EventError:
		var failure api.ErrorResponse
		if err = json.Unmarshal(data, &failure); err == nil {
			err = &failure.Error
		}
	default:
		return nil // an event from a later release
	}
	if err == nil {
		listen(event)
	}
	return err
}
