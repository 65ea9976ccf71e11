// Package durable makes writes survive a power cut.
package durable

import (
	"errors"
	"os"
)

// Sync writes a file, or a directory's entries, to disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
