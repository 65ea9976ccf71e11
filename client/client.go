// Package client talks to a Cubby server. A request that the server refuses
// gives an *api.Error; code that fails gives an Execution with a Status.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/cubby/cubby/api"
)

// Client is safe for concurrent use.
type Client struct {
	// URL is the server's, such as http://127.0.0.1:7070.
	URL string
	Key string
	// HTTP is http.DefaultClient if nil.
	HTTP *http.Client
}

func sessionPath(session string) string { return "/v1/sessions/" + escape(session) }

// escape makes text one segment of a path, even if it is ".." or has slashes.
func escape(text string) string { return strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }

// send returns a successful response, whose body the caller closes.
func (c *Client) send(ctx context.Context, method, path string, body io.Reader, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Authorization", "Bearer "+c.Key)
	transport := c.HTTP
	if transport == nil {
		transport = http.DefaultClient
	}
	response, err := transport.Do(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	var failure api.ErrorResponse
	if readJSON(response, &failure) != nil || failure.Error.Code == "" {
		return nil, fmt.Errorf("%s answered %s, and not as a Cubby server would; check the URL", request.URL.Redacted(), response.Status)
	}
	return nil, &failure.Error
}

func readJSON(response *http.Response, into any) error {
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode == http.StatusNoContent {
		return err
	}
	return json.Unmarshal(body, into)
}

func (c *Client) post(ctx context.Context, path string, in any, accept string) (*http.Response, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, http.MethodPost, path, bytes.NewReader(body), http.Header{"Content-Type": {"application/json"}, "Accept": {accept}})
}

// answer decodes what send or post returned.
func answer[Out any](response *http.Response, err error) (out Out, _ error) {
	if err == nil {
		err = readJSON(response, &out)
	}
	return out, err
}

// all follows a listing through its pages.
func all[Item any](ctx context.Context, c *Client, path string, query url.Values) ([]Item, error) {
	items := []Item{}
	for {
		page, err := answer[api.List[Item]](c.send(ctx, http.MethodGet, path+"?"+query.Encode(), nil, nil))
		if items = append(items, page.Items...); err != nil || page.Next == nil {
			return items, err
		}
		query.Set("cursor", *page.Next)
	}
}

// Health succeeds if the server is ready for work.
func (c *Client) Health(ctx context.Context) (api.Health, error) {
	return answer[api.Health](c.send(ctx, http.MethodGet, "/healthz", nil, nil))
}

// CreateSession starts a session.
func (c *Client) CreateSession(ctx context.Context, options api.SessionOptions) (api.Session, error) {
	return answer[api.Session](c.post(ctx, "/v1/sessions", options, "application/json"))
}

// Session describes a session. Here and below, a name can stand for the id.
func (c *Client) Session(ctx context.Context, session string) (api.Session, error) {
	return answer[api.Session](c.send(ctx, http.MethodGet, sessionPath(session), nil, nil))
}

// Sessions lists every session, oldest first.
func (c *Client) Sessions(ctx context.Context) ([]api.Session, error) {
	return all[api.Session](ctx, c, "/v1/sessions", url.Values{})
}

// DeleteSession ends a session, and removes its variables and files.
func (c *Client) DeleteSession(ctx context.Context, session string) error {
	_, err := answer[struct{}](c.send(ctx, http.MethodDelete, sessionPath(session), nil, nil))
	return err
}

// Interrupt stops the cell that is running, and reports whether there was one.
func (c *Client) Interrupt(ctx context.Context, session string) (bool, error) {
	out, err := answer[api.Interruption](c.post(ctx, sessionPath(session)+"/interrupt", struct{}{}, "application/json"))
	return out.Interrupted, err
}
