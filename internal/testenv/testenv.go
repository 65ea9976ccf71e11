// Package testenv is what the tests of several packages share.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Assets is where tests keep gVisor and the images: CUBBY_ASSETS, or else where
// Cubby keeps them by default, so that one set-up serves both.
func Assets(tb testing.TB) string {
	tb.Helper()
	if assets == "" {
		tb.Fatal("there is no home directory; set CUBBY_ASSETS")
	}
	return assets
}

// assets is read before any test changes the environment.
var assets = func() string {
	if dir := os.Getenv("CUBBY_ASSETS"); dir != "" {
		return dir
	}
	data := os.Getenv("XDG_DATA_HOME")
	if user, err := os.UserHomeDir(); data == "" && err == nil {
		data = filepath.Join(user, ".local", "share")
	}
	if data == "" {
		return ""
	}
	return filepath.Join(data, "cubby", "assets")
}()
