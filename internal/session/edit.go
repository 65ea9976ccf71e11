package session

import (
	"bytes"
	"context"
	"errors"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/editor"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/wire"
)

// Edit carries out one command of the text editor.
func (m *Manager) Edit(ctx context.Context, ref string, request api.EditRequest) (result api.EditResult, err error) {
	if request.Path == "" {
		return result, invalid("path: it is required; give a file in the workspace, or . to view the workspace itself")
	}
	if request.Path, err = cleanPath("path", request.Path); err != nil {
		return result, err
	}
	err = m.onFile(ctx, ref, request.Path, func(ctx context.Context, s *session, box *sandbox.Sandbox) (err error) {
		s.editing.Lock()
		defer s.editing.Unlock()
		result, err = editor.Apply(ctx, workspace{box}, request, int(m.Config().Limits.OutputBytes))
		return err
	})
	return result, err
}

// workspace is a sandbox's files as the editor sees them.
type workspace struct{ box *sandbox.Sandbox }

func (w workspace) Read(ctx context.Context, path string) ([]byte, error) {
	content, err := readFile(ctx, w.box, path, editor.MaxFileBytes)
	if refusal, ok := errors.AsType[*sandbox.Refusal](err); ok && refusal.Fault == wire.FaultNotFile {
		err = errors.Join(err, editor.ErrNotFile)
	}
	return content, err
}

func (w workspace) Write(ctx context.Context, path string, content []byte) (existed bool, err error) {
	_, existed, err = w.box.WriteFile(ctx, path, bytes.NewReader(content))
	return existed, err
}

func (w workspace) List(ctx context.Context, dir string, limit int) (api.List[api.File], error) {
	return listFiles(ctx, w.box, dir, "", limit)
}
