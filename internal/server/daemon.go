package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
)

const (
	// DaemonCommand is the hidden subcommand that must call RunDaemon.
	DaemonCommand = "serve-in-background"
	idleExit      = 5 * time.Minute
	logName       = "server.log"
	maxLogBytes   = 16 << 20
)

// daemon is a background server that this process started.
type daemon struct {
	pid     int
	exited  chan struct{}
	failure error // set before exited is closed
}

// startDaemon passes the configuration on stdin, since it holds credentials.
func startDaemon(h home.Home, configJSON []byte) (*daemon, error) {
	self, err := os.Executable()
	if err = errors.Join(err, h.Create()); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(h.Path(logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	start, _ := log.Seek(0, io.SeekEnd) // at worst, older lines are quoted too
	cmd := exec.Command(self, DaemonCommand)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = "/", bytes.NewReader(configJSON), log, log
	cmd.Env = append(os.Environ(), "CUBBY_HOME="+h.Dir, "CUBBY_ASSETS="+h.Assets)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return nil, err
	}
	d := &daemon{pid: cmd.Process.Pid, exited: make(chan struct{})}
	go func() {
		defer close(d.exited)
		if err := cmd.Wait(); err != nil {
			said, _ := os.ReadFile(h.Path(logName))
			said = said[min(int(start), len(said)):]
			d.failure = fmt.Errorf("the server did not start (%w):\n%s", err, strings.TrimSpace(string(said[max(0, len(said)-4096):])))
		}
	}()
	return d, nil
}

func (d *daemon) hasExited() (bool, error) {
	select {
	case <-d.exited:
		return true, d.failure
	default:
		return false, nil
	}
}

// RunDaemon is the background server that Connect starts.
func RunDaemon(ctx context.Context, h home.Home) error {
	var cfg *config.Config
	if err := json.NewDecoder(os.Stdin).Decode(&cfg); err != nil {
		return fmt.Errorf("reading the configuration: %w", err)
	}
	if cfg == nil {
		cfg = config.Default()
	}
	log := cappedLog{os.Stderr}
	err := Run(ctx, Options{
		Home: h, Config: cfg, AllowUnenforcedLimits: true, IdleExit: idleExit,
		Log: slog.New(slog.NewTextHandler(log, nil)), Progress: log,
	})
	if errors.Is(err, ErrOwned) {
		return nil
	}
	return err
}

// cappedLog is a file in append mode that starts over when it is full.
type cappedLog struct{ file *os.File }

func (l cappedLog) Write(p []byte) (int, error) {
	if info, err := l.file.Stat(); err == nil && info.Size() > maxLogBytes {
		_ = l.file.Truncate(0) // if this fails, so does the write
	}
	return l.file.Write(p)
}
