package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/cubby/cubby/api"
)

func filePath(session, path string) string { return sessionPath(session) + "/files/" + escape(path) }

// Upload streams content to a path relative to /workspace, making its directories.
func (c *Client) Upload(ctx context.Context, session, path string, content io.Reader) (api.File, error) {
	header := http.Header{"Content-Type": {"application/octet-stream"}}
	return answer[api.File](c.send(ctx, http.MethodPut, filePath(session, path), content, header))
}

// Download streams a file. The caller closes it.
func (c *Client) Download(ctx context.Context, session, path string) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, filePath(session, path), nil, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Files lists a directory; "" is the workspace.
func (c *Client) Files(ctx context.Context, session, dir string) ([]api.File, error) {
	return all[api.File](ctx, c, sessionPath(session)+"/files", url.Values{"dir": {dir}})
}

// DeleteFile removes a file or a whole directory.
func (c *Client) DeleteFile(ctx context.Context, session, path string) error {
	_, err := answer[struct{}](c.send(ctx, http.MethodDelete, filePath(session, path), nil, nil))
	return err
}

// Edit carries out one command of the text editor.
func (c *Client) Edit(ctx context.Context, session string, request api.EditRequest) (api.EditResult, error) {
	return answer[api.EditResult](c.post(ctx, sessionPath(session)+"/edit", request, "application/json"))
}
