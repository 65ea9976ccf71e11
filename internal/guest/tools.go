package guest

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cubby/cubby/internal/wire"
)

const (
	serversDir = "/mnt/servers"
	toolSocket = runDir + "/tools.sock"
	// maxToolClients bounds the connections that users' code can make us hold.
	maxToolClients = 1024
)

// mount replaces /mnt/servers with the tree in a tar. It belongs to root, so
// code can read it and not change it.
func (g *guest) mount(archive io.Reader) error {
	const staged = "/mnt/.servers"
	g.cellMu.Lock()
	defer g.cellMu.Unlock()
	if err := errors.Join(os.RemoveAll(staged), os.Mkdir(staged, 0o755)); err != nil {
		return err
	}
	hash := sha256.New()
	archive = io.TeeReader(archive, hash)
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := unpack(filepath.Join(staged, header.Name), header, entries); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return err
	}
	// A server that wakes us does not know what we have.
	if sum := string(hash.Sum(nil)); sum != g.mounted {
		g.mounted, g.remount = sum, true
	}
	return errors.Join(os.RemoveAll(serversDir), os.Rename(staged, serversDir))
}

func unpack(path string, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return os.MkdirAll(path, 0o755)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
}

// listenForToolCalls serves the socket that python/sandbox talks to. There a
// message is a 4-byte big-endian length and JSON, one call at a time.
func (g *guest) listenForToolCalls() error {
	listener, err := net.Listen("unix", toolSocket)
	if err != nil {
		return err
	}
	clients := make(chan struct{}, maxToolClients)
	calls := make(chan struct{}, wire.MaxToolCalls)
	go func() {
		for {
			clients <- struct{}{}
			client, err := listener.Accept()
			if err != nil {
				<-clients
				time.Sleep(10 * time.Millisecond)
				continue
			}
			go func() {
				g.serveToolClient(client, calls)
				closeQuietly(client)
				<-clients
			}()
		}
	}()
	return os.Chmod(toolSocket, 0o666)
}

func (g *guest) serveToolClient(client net.Conn, calls chan struct{}) {
	// Reading goes on during a call, so that a client that hangs up cancels it.
	requests := make(chan []byte, 1)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for {
			var size uint32
			if binary.Read(client, binary.BigEndian, &size) != nil || size > wire.MaxToolRequestBytes {
				return
			}
			request, err := io.ReadAll(io.LimitReader(client, int64(size)))
			if err != nil || len(request) < int(size) || len(requests) > 0 {
				return
			}
			requests <- request
		}
	}()
	for {
		var request []byte
		select {
		case request = <-requests:
		case <-gone:
			return
		}
		select {
		case calls <- struct{}{}:
		case <-gone:
			return
		}
		err := g.relayToolCall(client, request, gone)
		<-calls
		if err != nil {
			return
		}
	}
}

func (g *guest) relayToolCall(client io.Writer, request []byte, gone <-chan struct{}) error {
	stream, err := g.host.Load().OpenStream()
	if err != nil {
		return refuse(client, "error", "the Cubby server is restarting, so the call was not sent; try again")
	}
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		select {
		case <-gone:
		case <-finished:
		}
		closeQuietly(stream)
	}()
	var size int
	if err = wire.WriteFrame(stream, wire.KindRequest, request); err == nil {
		_, size, err = wire.ReadHeader(stream, wire.MaxToolReplyBytes)
	}
	if err != nil {
		return refuse(client, "unknown", "the Cubby server stopped during the call, so its outcome is unknown; check before you repeat it")
	}
	if err = binary.Write(client, binary.BigEndian, uint32(size)); err == nil {
		_, err = io.CopyN(client, stream, int64(size))
	}
	if err != nil {
		_, _ = io.Copy(io.Discard, stream) // lets the host finish sending
	}
	return err
}

func refuse(client io.Writer, kind, why string) error {
	reply, err := json.Marshal(map[string]wire.ToolFailure{"error": {Kind: kind, Message: why}})
	if err != nil {
		return err
	}
	_, err = client.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...))
	return err
}
