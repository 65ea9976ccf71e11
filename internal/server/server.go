// Package server puts the parts together as the one server of a home, and lets
// the home's other commands find it, start it and stop it.
package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cubby/cubby/internal/cgroup"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/httpapi"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/session"
	"github.com/cubby/cubby/internal/store"
)

const (
	// stopGrace is how long a stopping server lets requests go on, before it interrupts cells.
	stopGrace = 5 * time.Second
	// lastWords is how long those then have to send their answers.
	lastWords = 3 * time.Second
)

// Options describe a server.
type Options struct {
	Home   home.Home
	Config *config.Config
	// Listener takes the API's TCP connections. Without one the server is a background
	// server: it exits when idle or homeless, and gives way to one that has a listener.
	Listener net.Listener
	// AllowUnenforcedLimits turns a limit that cannot be enforced from an error into a warning.
	AllowUnenforcedLimits bool
	// IdleExit is how long a background server waits for more work.
	IdleExit time.Duration
	Log      *slog.Logger
	Progress io.Writer // for set-up; may be nil
}

// Run serves until ctx ends or the server is asked to stop, and then saves its sessions.
func Run(ctx context.Context, o Options) (err error) {
	background := o.Listener == nil
	cgroups := cgroup.Discover()
	warnings := DescribeGaps(cgroups.Gaps())
	if len(warnings) > 0 && !o.AllowUnenforcedLimits {
		return fmt.Errorf("%s\n%s\nOr start with --allow-unenforced-limits", strings.Join(warnings, "\n"), CgroupAdvice)
	}
	for _, warning := range warnings {
		o.Log.Warn(warning)
	}
	lock, err := takeOver(ctx, o.Home, background)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	key, keySource, err := o.Home.OperatorKey()
	if err != nil {
		return err
	}
	db, err := store.Open(ctx, o.Home.Path("cubby.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	assets, err := o.Home.OpenAssets(o.Progress)
	if err != nil {
		return err
	}
	launcher, err := sandbox.NewLauncher(o.Home.Dir, assets, cgroups)
	if err != nil {
		return err
	}
	defer launcher.Close()
	if !background {
		if err := tryOut(ctx, launcher, session.DefaultShape(o.Config)); err != nil {
			return err
		}
	}
	sessions, err := session.Open(db, launcher, o.Home.Path("paused"), o.Config, o.Log)
	if err != nil {
		return err
	}

	notice := home.Notice{PID: os.Getpid(), Token: rand.Text(), Background: background, Assets: assets.Dir(), Warnings: warnings}
	socket, err := o.Home.Announce(notice)
	if err != nil {
		return errors.Join(err, sessions.Close())
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	local := &localAPI{token: notice.Token, sessions: sessions, stopping: ctx.Done(), stop: stop, lastActive: time.Now()}
	handler := local.track(httpapi.New(sessions, db, []string{key, notice.Token}, o.Log))
	doors := map[net.Listener]http.Handler{socket: local.routes(handler)}
	var watchers sync.WaitGroup
	defer watchers.Wait()
	if background {
		watchers.Go(func() { local.stopWhenUnneeded(lock, o.IdleExit) })
		o.Log.Info("serving in the background", "pid", notice.PID)
	} else {
		doors[o.Listener] = handler
		o.Log.Info("listening", "url", "http://"+o.Listener.Addr().String(), "operator_key", keySource)
	}
	err = serve(ctx, stop, doors, sessions, o.Log)
	if !isHomeless(lock) { // or the files would be a new server's
		err = errors.Join(err, o.Home.Withdraw())
	}
	return err
}

// tryOut does what is left of set-up, and shows that a sandbox can start here.
func tryOut(ctx context.Context, launcher *sandbox.Launcher, shape sandbox.Shape) error {
	box, err := launcher.Start(ctx, shape)
	if err != nil {
		return fmt.Errorf("%w\n`cubby doctor` checks this host", err)
	}
	return box.Destroy()
}

// serve answers on each listener until ctx ends, and then closes sessions.
func serve(ctx context.Context, stop func(), doors map[net.Listener]http.Handler, sessions *session.Manager, log *slog.Logger) error {
	failures := make(chan error, len(doors))
	var draining sync.WaitGroup
	for listener, handler := range doors {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
			ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		}
		draining.Go(func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				failures <- err
				stop()
			}
		})
		draining.Go(func() {
			<-ctx.Done()
			patience, cancel := context.WithTimeout(context.Background(), stopGrace+lastWords)
			defer cancel()
			if server.Shutdown(patience) != nil {
				_ = server.Close() // its listener is closed already
			}
		})
	}
	<-ctx.Done()
	log.Info("stopping")
	drained := make(chan struct{})
	go func() { draining.Wait(); close(drained) }()
	select {
	case <-drained:
	case <-time.After(stopGrace):
	}
	err := sessions.Close()
	<-drained
	close(failures)
	return errors.Join(err, <-failures)
}

// CgroupAdvice says how to get the limits that need a cgroup.
const CgroupAdvice = "To enforce them, run as root, or in a delegated cgroup: systemd-run --user --scope -p Delegate=yes cubby serve"

// DescribeGaps says what each limit that cannot be enforced comes to.
func DescribeGaps(gaps []cgroup.Gap) (warnings []string) {
	effects := map[string]string{
		"cpus":   "a sandbox can use every core",
		"memory": "only the sandbox's own watch holds it, which a sudden allocation can outrun",
	}
	for _, gap := range gaps {
		warnings = append(warnings, fmt.Sprintf("the limit %q cannot be enforced on this host, so %s (%v)", gap.Limit, effects[gap.Limit], gap.Cause))
	}
	return warnings
}
