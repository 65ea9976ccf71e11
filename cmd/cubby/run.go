package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/client"
	"github.com/cubby/cubby/internal/image"
)

type runFlags struct {
	configFlags
	code, session, language, engine, out, timeout string
	files                                         []string
	asJSON                                        bool
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [FILE | - | -c CODE]",
		Short: "Run code in a sandbox",
		Long: `Run code in a sandbox, and exit with its exit code: 124 if it ran out of time,
130 if it was interrupted, 137 if it ran out of memory, and 125 if Cubby could not run it.`,
		Example: `  cubby run -c 'print(6 * 7)'
  cubby run --session work --file sales.csv -c 'import pandas as pd; df = pd.read_csv("sales.csv")'
  cubby run --session work --out charts -c 'df.plot()'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := f.request(args, cmd.Flags().Changed("code"))
			if err != nil {
				return err
			}
			// With SIGPIPE caught, a reader that has gone ends the run tidily.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			terminal := &terminal{spool: &spool{onFailure: cancel}}
			err = f.run(ctx, request, terminal)
			failure := terminal.close()
			if errors.Is(failure, syscall.EPIPE) {
				return exitCode(exitBrokenPipe)
			}
			return cmp.Or(failure, err)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.code, "code", "c", "", "the `CODE` to run")
	flags.StringVar(&f.session, "session", "", "keep variables and files in the session `NAME`, which is created if need be")
	flags.StringVar(&f.language, "language", "", "python or bash (default: bash for a .sh file, otherwise python)")
	flags.StringVar(&f.engine, "engine", "gvisor", "what runs the code")
	flags.StringArrayVar(&f.files, "file", nil, "upload the file or directory at `PATH` to the workspace first; repeatable")
	flags.StringVar(&f.out, "out", "", "save charts, and new and changed files, in `DIR`")
	flags.StringVar(&f.timeout, "timeout", "", "the time limit, as a `DURATION` such as 30s or 5m (default: the configuration's, 90s)")
	flags.BoolVar(&f.asJSON, "json", false, "print the execution as JSON, and nothing else")
	return cmd
}

// request checks all that can be checked before a sandbox is started.
func (f *runFlags) request(args []string, hasCode bool) (request api.Request, err error) {
	request = api.Request{Code: f.code, Language: f.language}
	switch {
	case f.engine != "gvisor":
		return request, fmt.Errorf("--engine: %q is not available in this release; use gvisor", f.engine)
	case hasCode && len(args) > 0:
		return request, errors.New("both -c and a file were given; give one")
	case !hasCode:
		if request, err = readProgram(args, f.language); err != nil {
			return request, err
		}
	}
	request.Final = f.session == ""
	if f.timeout != "" {
		text := f.timeout
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		timeout, err := time.ParseDuration(text)
		if err != nil || timeout < time.Millisecond {
			return request, fmt.Errorf("--timeout: %q is not a length of time; write it like 30s or 5m", f.timeout)
		}
		request.TimeoutMS = new(timeout.Milliseconds())
	}
	seen := map[string]string{}
	for _, path := range f.files {
		if _, err := os.Stat(path); err != nil {
			return request, fmt.Errorf("--file: %w", err)
		}
		if other, ok := seen[filepath.Base(path)]; ok && other != path {
			return request, fmt.Errorf("--file: %s and %s would have the same name in the workspace; rename one, or give their directories", other, path)
		}
		seen[filepath.Base(path)] = path
	}
	if f.out != "" {
		if err := os.MkdirAll(f.out, 0o777); err != nil {
			return request, fmt.Errorf("--out: %w", err)
		}
	}
	return request, nil
}

func (f *runFlags) run(ctx context.Context, request api.Request, terminal *terminal) error {
	c, release, err := connect(ctx, f.configFlags, image.Names()[0])
	if err != nil {
		return err
	}
	defer release()
	// What follows a Ctrl-C still has to reach the server.
	lasting := context.WithoutCancel(ctx)
	session, err := openSession(lasting, c, f.session)
	if err != nil {
		return err
	}
	if f.session == "" {
		// If this fails, the server removes the session in a minute.
		defer func() { _ = c.DeleteSession(lasting, session.ID) }()
	}
	for _, path := range f.files {
		if err := upload(ctx, c, session.ID, path); err != nil {
			return fmt.Errorf("--file %s: %w", path, err)
		}
	}

	// Hanging up interrupts this cell alone, even while it waits behind another command's.
	var result api.Execution
	if f.asJSON {
		result, err = c.Execute(ctx, session.ID, request)
	} else {
		result, err = c.Stream(ctx, session.ID, request, terminal.show)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	if f.asJSON {
		var text strings.Builder
		err = writeJSON(&text, result)
		terminal.print(os.Stdout, text.String())
	} else {
		terminal.conclude(result, f.out != "")
	}
	if f.out != "" {
		err = errors.Join(err, save(ctx, c, result, f.out, terminal.note))
	}
	if err != nil || result.ExitCode == nil {
		return err
	}
	return exitCode(*result.ExitCode)
}

// openSession finds or creates a named session, or creates one for this run alone.
func openSession(ctx context.Context, c *client.Client, name string) (api.Session, error) {
	if name == "" {
		return c.CreateSession(ctx, api.SessionOptions{Ephemeral: true})
	}
	for {
		session, err := c.Session(ctx, name)
		if api.CodeOf(err) != api.NotFound || api.IsSessionID(name) {
			return session, err
		}
		if session, err = c.CreateSession(ctx, api.SessionOptions{Name: name}); api.CodeOf(err) != api.Conflict {
			return session, err
		}
		time.Sleep(20 * time.Millisecond) // another command is creating it
	}
}
