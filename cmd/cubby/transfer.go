package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/client"
)

// upload puts a file, or a directory's regular files, in the workspace under its own name.
func upload(ctx context.Context, c *client.Client, session, path string) error {
	send := func(from, to string) error {
		file, err := os.Open(from)
		if err != nil {
			return err
		}
		_, err = c.Upload(ctx, session, to, io.NopCloser(file))
		return errors.Join(err, file.Close())
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return send(path, filepath.Base(path))
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if !entry.Type().IsRegular() {
			note("%s is not a regular file, and was not uploaded", filepath.Join(path, name))
			return nil
		}
		return send(filepath.Join(path, name), filepath.Join(filepath.Base(path), name))
	})
}

// chartIn returns the picture in a display, and the extension for it.
func chartIn(display api.Display) (content []byte, extension string, ok bool) {
	for _, kind := range [][2]string{{"image/png", ".png"}, {"image/jpeg", ".jpg"}} {
		if json.Unmarshal(display[kind[0]], &content) == nil {
			return content, kind[1], true
		}
	}
	var svg string
	err := json.Unmarshal(display["image/svg+xml"], &svg)
	return []byte(svg), ".svg", err == nil
}

// save writes an execution's files and charts under dir. The names are the
// guest's choice, so they go through a Root, which they cannot leave.
func save(ctx context.Context, c *client.Client, result api.Execution, dir string, note func(string, ...any)) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // nothing was written to the directory's own handle
	write := func(name string, flag int, content io.Reader) error {
		if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return err
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, 0o666)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err = errors.Join(err, file.Close()); err == nil {
			note("saved %q", filepath.Join(dir, name))
		}
		return err
	}

	for _, change := range result.Files {
		if change.Change == api.Deleted {
			continue
		}
		content, failure := c.Download(ctx, *result.Session, change.Path)
		if code := api.CodeOf(failure); code == api.InvalidRequest || code == api.NotFound {
			note("%q was not saved: %v", change.Path, failure) // a link or a pipe, say
			continue
		}
		if failure == nil {
			failure = errors.Join(write(change.Path, os.O_TRUNC, content), content.Close())
		}
		err = errors.Join(err, failure)
	}
	if result.Truncated != nil && result.Truncated.Files > 0 {
		err = errors.Join(err, fmt.Errorf("%d more files changed than an execution lists, and were not saved; have the code put them in an archive", result.Truncated.Files))
	}
	number := 0
	for _, display := range result.Displays {
		if content, extension, isChart := chartIn(display); isChart {
			// Charts from earlier turns keep their numbers.
			failure := fs.ErrExist
			for errors.Is(failure, fs.ErrExist) {
				number++
				failure = write(fmt.Sprintf("chart-%d%s", number, extension), os.O_EXCL, bytes.NewReader(content))
			}
			err = errors.Join(err, failure)
		}
	}
	return err
}
