package session

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/sandbox"
)

const (
	maxOneShotFiles = 1000
	// maxContentBytes is how much of the changed files a one-shot run returns.
	maxContentBytes = 16 << 20
	contentTimeout  = time.Minute
)

// ExecuteOnce runs a cell in a fresh sandbox, which is gone afterwards.
func (m *Manager) ExecuteOnce(ctx context.Context, request api.OneShotRequest, listen Listener) (api.Execution, error) {
	switch {
	case request.Engine == "wasm":
		return api.Execution{}, invalid("engine: wasm is not available in this release; leave it out")
	case request.Engine != "" && request.Engine != "gvisor":
		return api.Execution{}, invalid("engine: there is no engine %.100q; use gvisor", request.Engine)
	}
	settings, err := m.settle(request.SessionOptions)
	if err != nil {
		return api.Execution{}, err
	}
	settings.Ephemeral, request.Final = true, true
	p, err := m.plan(request.Request, min(oneShotTimeout, m.Config().Limits.Timeout))
	if err != nil {
		return api.Execution{}, err
	}
	files, err := decodeFiles(request.Files)
	if err != nil {
		return api.Execution{}, err
	}
	ctx, leave, err := m.join(ctx)
	if err != nil {
		return api.Execution{}, err
	}
	defer leave()

	box, err := m.newSandbox(ctx, settings)
	if err != nil {
		return api.Execution{}, explain(ctx, err)
	}
	defer box.Discard()
	if err := m.setup.Load().mount(ctx, box); err != nil {
		return api.Execution{}, explain(ctx, err)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if _, _, err := box.WriteFile(ctx, path, bytes.NewReader(files[path])); err != nil {
			return api.Execution{}, explainFile(ctx, path, err)
		}
	}
	e := newExecution(p, nil, settings.Limits, &callLog{}, listen)
	box.HandleTools(m.toolHandler(e.calls))
	result := e.run(ctx, box)
	attachContent(ctx, box, &result)
	return result, nil
}

func decodeFiles(encoded map[string]string) (map[string][]byte, error) {
	if len(encoded) > maxOneShotFiles {
		return nil, api.Errorf(api.TooLarge, "files: there are more than %d; send an archive, or use a session", maxOneShotFiles)
	}
	files := map[string][]byte{}
	for name, text := range encoded {
		path, err := cleanFilePath("files", name)
		if err != nil {
			return nil, err
		}
		if _, repeated := files[path]; repeated {
			return nil, invalid("files: two paths lead to %q; send it once", path)
		}
		if files[path], err = base64.StdEncoding.DecodeString(text); err != nil {
			return nil, invalid("files: the content of %q is not base64 (%v); encode it in the standard alphabet, with padding", name, err)
		}
	}
	return files, nil
}

func attachContent(ctx context.Context, box *sandbox.Sandbox, result *api.Execution) {
	if len(result.Files) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, contentTimeout)
	defer cancel()
	room, missing := int64(maxContentBytes), 0
	for i := range result.Files {
		file := &result.Files[i]
		if file.Change == api.Deleted {
			continue
		}
		content, err := readFile(ctx, box, file.Path, room)
		if err != nil {
			missing++
			continue
		}
		room -= int64(len(content))
		file.Content = new(base64.StdEncoding.EncodeToString(content))
	}
	if missing > 0 {
		if result.Truncated == nil {
			result.Truncated = &api.Truncation{}
		}
		result.Truncated.FileContent = missing
	}
}

// readFile returns a whole file of at most limit bytes.
func readFile(ctx context.Context, box *sandbox.Sandbox, path string, limit int64) ([]byte, error) {
	entry, content, err := box.OpenFile(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }() // fails only if the channel has
	if entry.Size > limit {
		return nil, api.Errorf(api.TooLarge, "%q is %s, over the editor's limit of %s; work on it with code, or download it", path, size(entry.Size), size(limit))
	}
	return io.ReadAll(content)
}
