package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cubby/cubby/api"
)

// maxProgramBytes is more than a server takes, so that the server's limit is the one reported.
const maxProgramBytes = 4 << 20

// readProgram reads code from a file or stdin, as editors on any system save it.
func readProgram(args []string, language string) (api.Request, error) {
	name, source := "stdin", os.Stdin
	switch {
	case len(args) == 0 && term.IsTerminal(int(os.Stdin.Fd())):
		return api.Request{}, errors.New("there is no code to run; give a FILE, -c CODE, or - for stdin")
	case len(args) > 0 && args[0] != "-":
		file, err := os.Open(args[0])
		if err != nil {
			return api.Request{}, fmt.Errorf("%w; to run code that is not in a file, use -c", err)
		}
		defer func() { _ = file.Close() }() // nothing was written
		name, source = args[0], file
	}
	// A byte order mark is removed, and says if the rest is UTF-16.
	code, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxProgramBytes))
	if err != nil {
		return api.Request{}, err
	}
	if len(code) < maxProgramBytes && (!utf8.Valid(code) || bytes.IndexByte(code, 0) >= 0) {
		return api.Request{}, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", name)
	}
	if extension := strings.ToLower(filepath.Ext(name)); language == "" && (extension == ".sh" || extension == ".bash") {
		language = api.Bash
	}
	if language == api.Bash {
		code = bytes.ReplaceAll(code, []byte("\r\n"), []byte("\n"))
		if !bytes.Contains(code, []byte("\n")) {
			code = bytes.ReplaceAll(code, []byte("\r"), []byte("\n"))
		}
	}
	return api.Request{Code: string(code), Language: language}, nil
}
