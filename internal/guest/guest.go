// Package guest is a sandbox's PID 1. It alone holds the channel to the host,
// and it runs as root so that users' code, which does not, cannot reach it.
// It keeps the Python kernel and the shell, moves files, and relays tool calls.
package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

const (
	userID    = 1000 // the uid and gid of "user"
	workspace = "/workspace"
	runDir    = "/run/cubby"      // in memory, so that it works on a full disk
	userDir   = "/run/cubby/user" // the part of it that interpreters write to
	sharedDir = "/var/shm"        // /dev/shm leads here, to disk

	// orphanLifetime is how long a sandbox that no session owns outlives its server.
	orphanLifetime = time.Minute
)

type guest struct {
	children *children
	changes  *tracker
	memory   *memoryWatch
	python   *interpreter
	bash     *interpreter
	host     atomic.Pointer[yamux.Session]

	// cellMu is held while a cell runs, and by whatever must not overlap one.
	cellMu   sync.Mutex
	threads  int
	settings wire.Settings
	adopt    bool         // the kernel has yet to hear of the settings
	mounted  string       // the hash of the tar that /mnt/servers came from
	remount  bool         // the kernel has yet to hear of a new /mnt/servers
	elders   map[int]bool // the processes that were there before the current cell
}

// Run serves the host until the channel breaks for good.
func Run() error {
	if os.Getpid() != 1 {
		return errors.New("this program runs only as PID 1 of a sandbox")
	}
	// Waking a second thread costs more under gVisor than it could save.
	runtime.GOMAXPROCS(1)
	// gVisor passes on the host's signals, and a service manager may send one to
	// every process of a server that is about to save us. Ignore would be inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGHUP, unix.SIGINT)
	unix.CloseOnExec(wire.GuestInFD)
	unix.CloseOnExec(wire.GuestOutFD)
	in, inErr := newRawFile(wire.GuestInFD, "channel")
	out, outErr := newRawFile(wire.GuestOutFD, "channel")
	if err := errors.Join(inErr, outErr); err != nil {
		return fmt.Errorf("opening the channel: %w", err)
	}
	channel := wire.Channel{In: in, Out: out}
	g, err := newGuest()
	if err != nil {
		return err
	}
	for {
		restored, err := watchForRestore()
		if err != nil {
			return err
		}
		if err := g.serve(restored, channel); err != nil {
			log.Print(err)
		}
		g.awaitRestore(restored, channel)
	}
}

func newGuest() (*guest, error) {
	if err := errors.Join(os.MkdirAll(userDir, 0o755), os.Chown(userDir, userID, userID), os.MkdirAll(serversDir, 0o755)); err != nil {
		return nil, err
	}
	// In memory, what it held could be freed by killing no process, and the host would end the sandbox.
	if err := errors.Join(os.Mkdir(sharedDir, 0), os.Chmod(sharedDir, os.ModeSticky|0o777), os.RemoveAll("/dev/shm"), os.Symlink(sharedDir, "/dev/shm")); err != nil {
		return nil, err
	}
	g := &guest{children: newChildren()}
	var err error
	if g.changes, err = newTracker(workspace); err != nil {
		return nil, err
	}
	if g.python, err = newInterpreter(pythonDialect{}, g.children); err != nil {
		return nil, err
	}
	if g.bash, err = newInterpreter(bashDialect{}, g.children); err != nil {
		return nil, err
	}
	if g.memory, err = newMemoryWatch(g.python); err != nil {
		return nil, err
	}
	return g, g.listenForToolCalls()
}

// serve runs one multiplexed session, and returns when its operations have ended.
func (g *guest) serve(restored context.Context, channel wire.Channel) error {
	if _, err := io.WriteString(channel, wire.Hello); err != nil {
		return err
	}
	session, err := wire.Multiplex(channel, false)
	if err != nil {
		return err
	}
	// A new server may checkpoint us before we have noticed that the old one died.
	defer context.AfterFunc(restored, func() { closeQuietly(session) })()
	g.host.Store(session)
	var operations sync.WaitGroup
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			break
		}
		operations.Go(func() {
			defer closeQuietly(stream)
			g.handle(stream)
		})
	}
	closeQuietly(session)
	operations.Wait()
	return channel.SetDeadline(time.Time{})
}

// watchForRestore returns a context that ends once the next checkpoint has been taken.
func watchForRestore() (context.Context, error) {
	// Not os.Open: this file does not work with epoll.
	notice, err := unix.Open("/proc/gvisor/checkpoint", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("watching for a checkpoint: %w", err)
	}
	restored, announce := context.WithCancel(context.Background())
	go func() {
		defer announce()
		defer closeFD(notice)
		for {
			if _, err := unix.Read(notice, make([]byte, 16)); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	return restored, nil
}

// awaitRestore tells the host that a checkpoint is now safe, and waits for one.
func (g *guest) awaitRestore(restored context.Context, channel wire.Channel) {
	g.cellMu.Lock()
	lasting := g.settings.Lasting
	g.cellMu.Unlock()
	if !lasting {
		// The clock stands still in a checkpoint, so a template never runs this out.
		defer time.AfterFunc(orphanLifetime, func() { os.Exit(0) }).Stop()
	}
	_, _ = io.WriteString(channel, wire.Goodbye) // fails if the server is dead
	<-restored.Done()
}

func (g *guest) handle(stream *yamux.Stream) {
	var request wire.Request
	if err := wire.ReadJSON(stream, wire.KindRequest, wire.MaxFrameBytes, &request); err != nil {
		return
	}
	var reply wire.Reply
	var content io.ReadCloser
	var err error
	path := string(request.Path)
	switch request.Op {
	case wire.OpCells:
		g.serveCells(stream)
		return
	case wire.OpBoot:
		err = g.boot(*request.Boot)
	case wire.OpConfigure:
		err = g.configure(*request.Settings)
	case wire.OpMount:
		err = g.mount(wire.NewDataReader(stream))
	case wire.OpWrite:
		reply, err = g.writeFile(path, wire.NewDataReader(stream))
	case wire.OpRead:
		reply, content, err = openFile(path)
	case wire.OpList:
		reply, err = listDir(path, string(request.After), request.Limit)
	case wire.OpRemove:
		err = g.removeFile(path)
	default:
		err = fmt.Errorf("unknown operation %q", request.Op)
	}
	if err != nil {
		reply = wire.Reply{Fault: faultOf(err), Detail: err.Error()}
	}
	// If a send fails the host has gone, and there is nobody to tell.
	_ = wire.WriteJSON(stream, wire.KindReply, reply)
	if content != nil {
		go func() {
			// The host sends nothing more, but closes its side to call a download off.
			_, _ = io.Copy(io.Discard, stream)
			_ = stream.SetWriteDeadline(time.Unix(1, 0))
		}()
		_ = wire.SendData(stream, content)
		closeQuietly(content)
	}
	if err != nil {
		// The host may be in the middle of sending; it stops when it sees the reply.
		_, _ = io.Copy(io.Discard, stream)
	}
}

func (g *guest) boot(boot wire.Boot) error {
	g.cellMu.Lock()
	defer g.cellMu.Unlock()
	g.threads = boot.Threads
	if err := g.python.start(g.environment(), boot.Preload...); err != nil {
		return err
	}
	if !g.python.awaitReady(nil) {
		return fmt.Errorf("the Python kernel %s as it started: %s", g.python.process.ending(), readBackgroundLog())
	}
	g.elders = processIDs()
	return nil
}

func (g *guest) configure(settings wire.Settings) error {
	g.cellMu.Lock()
	defer g.cellMu.Unlock()
	g.settings, g.adopt = settings, true
	g.memory.limit.Store(settings.MemoryBytes)
	// PID 1 is exempt from its own limit, and hands it down.
	limit := unix.Rlimit{Cur: uint64(settings.Processes), Max: uint64(settings.Processes)}
	return errors.Join(
		unix.Prlimit(0, unix.RLIMIT_NPROC, &limit, nil),
		unix.Prlimit(g.python.process.pid, unix.RLIMIT_NPROC, &limit, nil),
	)
}

// closeQuietly closes something that has nothing left to flush.
func closeQuietly(c io.Closer) { _ = c.Close() }

func closeFD(fd int) { _ = unix.Close(fd) }
