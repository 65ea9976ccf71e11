package wrappers_test

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/testmcp"
	"github.com/cubby/cubby/internal/tools"
	"github.com/cubby/cubby/internal/wrappers"
)

// These tests run the transcripts in testdata with the host's Python, on a
// generated tree and the guest's sandbox module.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTranscripts(t *testing.T) {
	var servers []wrappers.Server
	listed, err := os.ReadFile("testdata/servers.json")
	check(t, errors.Join(err, json.Unmarshal(listed, &servers)))
	tree, warnings := wrappers.Build(servers, wrappers.Files{
		"util.py":            []byte("def double(x: int) -> int:\n    \"\"\"Twice a number.\"\"\"\n    return 2 * x\n"),
		"my_crm/report.py":   []byte("from servers.my_crm import list_deals\n\ndef north():\n    return list_deals('north')\n"),
		"my_crm/__init__.py": []byte("from .report import north\n"),
		"broken/__init__.py": []byte("1 / 0\n"),
		"down/helper.py":     []byte("WORKS = True\n"),
		"unparsable.py":      []byte("def (\n"),
	})
	if len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
	for _, name := range []string{"names", "types", "arguments", "results", "connections", "modules", "sandbox"} {
		t.Run(name, func(t *testing.T) { runTranscript(t, name, tree, scriptedReply) })
	}
}

// scriptedReply gives a call's own JSON back, except that mock.reply gives its
// argument as the whole reply and mock.wait never answers.
func scriptedReply(name string, arguments json.RawMessage) []byte {
	var in struct{ Reply json.RawMessage }
	switch name {
	case "mock.reply", "mock.wrapped":
		_ = json.Unmarshal(arguments, &in) // with no reply, the relay hangs up
		return in.Reply
	case "mock.wait":
		return []byte{}
	}
	text, _ := json.Marshal(name + " " + string(arguments)) // a string always encodes
	return fmt.Appendf(nil, `{"result": {"content": [{"type": "text", "text": %s}]}}`, text)
}

func TestTranscriptWithRealServers(t *testing.T) {
	cfg, err := config.Load("../../examples/cubby.yaml", "")
	check(t, err)
	// Compiled here, the example's server starts well within the gateway's wait.
	check(t, exec.Command("go", "build", "-buildvcs=false", "-o", os.DevNull, "../../examples/datasets").Run())
	cfg.MCPServers["demo"] = config.MCPServer{Command: testmcp.Build(t)}
	gateway, err := tools.New(cfg, slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	defer gateway.Close()
	mount, err := gateway.Mount(t.Context())
	check(t, err)

	tree := wrappers.Files{}
	for archive := tar.NewReader(bytes.NewReader(mount.Tar)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		if header.Typeflag == tar.TypeReg {
			tree[header.Name], err = io.ReadAll(archive)
			check(t, err)
		}
	}
	runTranscript(t, "real", tree, func(name string, arguments json.RawMessage) []byte {
		result, err := gateway.Call(t.Context(), name, arguments)
		if err != nil {
			failure, _ := json.Marshal(err) // two strings always encode
			return fmt.Appendf(nil, `{"error": %s}`, failure)
		}
		return fmt.Appendf(nil, `{"result": %s}`, result)
	})
}

func TestAnyTextFromAServerStaysText(t *testing.T) {
	texts := []string{
		`"`, `""`, `"""`, `""""`, `a"""b`, `ends with "`, `\`, `a\`, `\N{x} \u12 \"""`, "'''", "a\x00b", "a\rb", "\x1b[31m",
		"\"\"\"\nraise SystemExit(1)\n\"\"\"", "a\u2028b\u0085c", "# coding: rot13", "ñ 中文 😀", "Any", "Literal", "__debug__", "ﬁle", "²", "٣", "../x",
	}
	server := wrappers.Server{Name: `s"""\`}
	for _, text := range texts {
		schema, err := json.Marshal(map[string]any{
			"properties": map[string]any{text: map[string]any{"enum": []string{text}, "default": text, "description": text}},
			"required":   []string{text},
		})
		check(t, err)
		server.Tools = append(server.Tools, wrappers.Tool{Name: text, Description: text, InputSchema: schema, OutputSchema: schema})
	}
	tree, _ := wrappers.Build([]wrappers.Server{server}, nil)
	var err error
	tree["texts.json"], err = json.Marshal(texts)
	check(t, err)
	runTranscript(t, "texts", tree, scriptedReply)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const runDoctest = `
import doctest, sys
failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(
    doctest.DocTestParser().get_doctest(sys.stdin.read(), {"__name__": "__main__"}, sys.argv[1], sys.argv[1], 0))
sys.exit(failed > 0 or attempted == 0)`

// An answer gives the reply to a call: nil to hang up, and empty to stay silent.
type answer func(name string, arguments json.RawMessage) []byte

func runTranscript(t *testing.T, name string, tree wrappers.Files, reply answer) {
	// Short, since a socket's path holds about 100 bytes.
	dir, err := os.MkdirTemp("", "cubby")
	check(t, err)
	defer func() { check(t, os.RemoveAll(dir)) }()
	check(t, os.CopyFS(filepath.Join(dir, "sandbox"), os.DirFS("../guest/python/sandbox")))
	for file, content := range tree {
		path := filepath.Join(dir, "servers", file)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)))
	}

	socket := filepath.Join(dir, "tools.sock")
	listener, err := net.Listen("unix", socket)
	check(t, err)
	var relays sync.WaitGroup
	defer relays.Wait()
	defer func() { check(t, listener.Close()) }()
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relay(client, reply) })
		}
	})

	path := "testdata/" + name + ".txt"
	transcript, err := os.ReadFile(path)
	check(t, err)
	python := exec.CommandContext(t.Context(), "python3", "-B", "-X", "utf8", "-W", "error", "-c", runDoctest, path)
	python.Dir, python.Stdin = dir, bytes.NewReader(transcript)
	python.Env = append(os.Environ(), "CUBBY_TOOL_SOCKET="+socket, "PYTHONPATH="+dir)
	if output, err := python.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("python3: %v\n%s", err, strings.TrimSpace(string(output)))
	}
}

func relay(client net.Conn, reply answer) {
	defer func() { _ = client.Close() }()
	for {
		var size uint32
		if binary.Read(client, binary.BigEndian, &size) != nil {
			return
		}
		var call struct {
			Name      string
			Arguments json.RawMessage
		}
		if request, err := io.ReadAll(io.LimitReader(client, int64(size))); err != nil || json.Unmarshal(request, &call) != nil {
			return
		}
		switch body := reply(call.Name, call.Arguments); {
		case body == nil:
			return
		case len(body) > 0:
			_, _ = client.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)) // the next read fails too
		}
	}
}
