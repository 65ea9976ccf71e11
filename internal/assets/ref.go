package assets

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ref lists an asset's files, in lexical order. It determines the asset's
// digest, so a damaged ref points at nothing.
type ref []refFile

type refFile struct {
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	Executable bool   `json:"executable"`
	SHA256     string `json:"sha256"`
}

func readRef(path string) (ref, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r ref
	err = json.Unmarshal(data, &r)
	return r, err
}

// scan hashes the files under dir.
func scan(dir string) (ref, error) {
	var r ref
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is neither a regular file nor a directory", path)
		}
		sum, err := HashFile(filepath.Join(dir, path))
		r = append(r, refFile{Path: path, Size: info.Size(), Executable: info.Mode()&0o100 != 0, SHA256: sum})
		return err
	})
	return r, err
}

// HashFile returns the SHA-256 of a file, in hex.
func HashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	h := sha256.New()
	_, err = io.Copy(h, f)
	return hex.EncodeToString(h.Sum(nil)), err
}

func (r ref) digest() string {
	var listing []byte
	for _, f := range r {
		listing = fmt.Appendf(listing, "%s %t %q\n", f.SHA256, f.Executable, f.Path)
	}
	sum := sha256.Sum256(listing)
	return hex.EncodeToString(sum[:])
}

// allPresent compares sizes, not hashes: it runs at every start.
func (r ref) allPresent(dir string) bool {
	for _, f := range r {
		if info, err := os.Stat(filepath.Join(dir, f.Path)); err != nil || info.Size() != f.Size {
			return false
		}
	}
	return len(r) > 0
}
