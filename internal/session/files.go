package session

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/wire"
)

const (
	maxPathBytes = 4000
	maxNameBytes = 255
)

// cleanPath returns a path relative to the workspace, which is itself ".".
func cleanPath(field, given string) (string, error) {
	if len(given) > maxPathBytes {
		return "", invalid("%s: the path is over the limit of %d bytes; use a shorter one", field, maxPathBytes)
	}
	if strings.ContainsRune(given, 0) {
		return "", invalid("%s: a path cannot hold a NUL character; remove it", field)
	}
	cleaned := path.Clean(given)
	for _, root := range []string{"/workspace/", "/home/user/"} {
		if rest, ok := strings.CutPrefix(cleaned+"/", root); ok {
			cleaned = path.Clean(rest)
		}
	}
	if !filepath.IsLocal(cleaned) {
		return "", invalid("%s: %q leads out of the workspace; give a path inside /workspace, such as data/in.csv", field, given)
	}
	for name := range strings.SplitSeq(cleaned, "/") {
		if len(name) > maxNameBytes {
			return "", invalid("%s: a name in the path is over the limit of %d bytes; use a shorter one", field, maxNameBytes)
		}
	}
	return cleaned, nil
}

// cleanFilePath is cleanPath for an operation that the workspace itself cannot be the object of.
func cleanFilePath(field, given string) (string, error) {
	cleaned, err := cleanPath(field, given)
	if cleaned == "." {
		err = invalid("%s: it names the workspace itself; give the path of a file in it", field)
	}
	return cleaned, err
}

func explainFile(ctx context.Context, path string, err error) error {
	if source, ok := errors.AsType[wire.SourceError](err); ok && ctx.Err() == nil {
		return invalid("the upload of %q broke off, and nothing was changed: %v", path, source.Err)
	}
	refusal, ok := errors.AsType[*sandbox.Refusal](err)
	if !ok {
		return explain(ctx, err)
	}
	switch refusal.Fault {
	case wire.FaultNotFound:
		return api.Errorf(api.NotFound, "there is no %q in the workspace; list its files to see what is there", path)
	case wire.FaultOutside:
		return invalid("path: %q leads out of the workspace through a link; copy the file into /workspace first", path)
	case wire.FaultPermission:
		return api.Errorf(api.Forbidden, "the permissions of %q, or of its directory, do not allow that; change them with chmod", path)
	case wire.FaultNotFile:
		return invalid("path: %q is a directory or a special file; give the path of a regular file, or list it with ?dir=", path)
	case wire.FaultNotDir:
		return invalid("path: %q uses a file as a directory; correct the path, or remove that file", path)
	case wire.FaultDiskFull:
		return api.Errorf(api.DiskFull, "%q does not fit in the session's disk limit, and nothing was changed; delete files, or use a session with a larger limits.disk_bytes", path)
	}
	return api.Errorf(api.Unavailable, "the sandbox could not handle %q: %s", path, shorten(refusal.Detail, 1<<10))
}

// onFile runs an operation on a path that has been cleaned, and explains its failure.
func (m *Manager) onFile(ctx context.Context, ref, path string, operate func(context.Context, *session, *sandbox.Sandbox) error) error {
	ctx, s, leave, err := m.enter(ctx, ref)
	if err != nil {
		return err
	}
	defer leave()
	box, err := s.live(ctx)
	if err == nil {
		err = operate(ctx, s, box)
	}
	if err != nil {
		return explainFile(ctx, path, err)
	}
	return nil
}

func describeFile(filePath string, entry wire.Entry) api.File {
	file := api.File{Path: filePath, Name: path.Base(filePath), Type: api.TypeOther, SizeBytes: entry.Size, ModifiedAt: entry.Modified.UTC().Truncate(time.Millisecond)}
	switch mode := fs.FileMode(entry.Mode); {
	case mode.IsRegular():
		file.Type = api.TypeFile
	case mode.IsDir():
		file.Type, file.SizeBytes = api.TypeDirectory, 0
	case mode&fs.ModeSymlink != 0:
		file.Type = api.TypeSymlink
	}
	return file
}

// Upload streams a file into the workspace. If it fails, the old file stays whole.
func (m *Manager) Upload(ctx context.Context, ref, path string, content io.Reader) (file api.File, err error) {
	if strings.HasSuffix(path, "/") {
		return file, invalid("path: it ends with a slash; give the name of the file, and its directories are made for it")
	}
	if path, err = cleanFilePath("path", path); err != nil {
		return file, err
	}
	err = m.onFile(ctx, ref, path, func(ctx context.Context, _ *session, box *sandbox.Sandbox) error {
		entry, _, err := box.WriteFile(ctx, path, content)
		file = describeFile(path, entry)
		return err
	})
	return file, err
}

// Download opens a file in the workspace, and hands it to send.
func (m *Manager) Download(ctx context.Context, ref, path string, send func(api.File, io.Reader) error) (err error) {
	if path, err = cleanFilePath("path", path); err != nil {
		return err
	}
	return m.onFile(ctx, ref, path, func(ctx context.Context, _ *session, box *sandbox.Sandbox) error {
		entry, content, err := box.OpenFile(ctx, path)
		if err != nil {
			return err
		}
		return errors.Join(send(describeFile(path, entry), content), content.Close())
	})
}

// RemoveFile removes a file, a link or a whole directory.
func (m *Manager) RemoveFile(ctx context.Context, ref, path string) (err error) {
	if path, err = cleanFilePath("path", path); err != nil {
		return err
	}
	return m.onFile(ctx, ref, path, func(ctx context.Context, _ *session, box *sandbox.Sandbox) error {
		return box.Remove(ctx, path)
	})
}

// ListFiles returns a page of one directory, by name.
func (m *Manager) ListFiles(ctx context.Context, ref, dir, cursor string, limit int) (page api.List[api.File], err error) {
	if dir, err = cleanPath("dir", dir); err != nil {
		return page, err
	}
	after, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return page, errBadCursor
	}
	err = m.onFile(ctx, ref, dir, func(ctx context.Context, _ *session, box *sandbox.Sandbox) (err error) {
		page, err = listFiles(ctx, box, dir, string(after), limit)
		return err
	})
	return page, err
}

func listFiles(ctx context.Context, box *sandbox.Sandbox, dir, after string, limit int) (api.List[api.File], error) {
	entries, more, err := box.List(ctx, dir, after, limit)
	page := api.List[api.File]{Items: []api.File{}}
	for _, entry := range entries {
		if name := string(entry.Name); filepath.IsLocal(name) && !strings.Contains(name, "/") {
			page.Items = append(page.Items, describeFile(path.Join(dir, name), entry))
		}
	}
	if more && len(entries) > 0 {
		page.Next = new(base64.RawURLEncoding.EncodeToString(entries[len(entries)-1].Name))
	}
	return page, err
}
