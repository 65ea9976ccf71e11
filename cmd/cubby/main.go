// Command cubby runs model-written code in sandboxes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	// exitRunFailed tells a failure of `cubby run` itself from the exit codes of most code.
	exitRunFailed   = 125
	exitInterrupted = 130
	exitBrokenPipe  = 141
)

// exitCode is an error that has been reported, and only sets the exit code.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() { os.Exit(execute()) }

func execute() int {
	root := &cobra.Command{
		Use:   "cubby",
		Short: "Run model-written code in gVisor sandboxes, with MCP tools as modules",
		Long: `Cubby runs model-written code in gVisor sandboxes, with MCP tools as modules.

Environment:
  CUBBY_HOME          database, sessions and logs (default ~/.local/share/cubby)
  CUBBY_ASSETS        gVisor and images (default $CUBBY_HOME/assets)
  CUBBY_OPERATOR_KEY  the server's key (default: made at first start)
  CUBBY_URL           the server to use (default: the home's own, started if need be)
  CUBBY_API_KEY       the key to send to it`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	run := runCommand()
	root.AddCommand(run, serveCommand(), daemonCommand(), stopCommand(), setupCommand(), doctorCommand(), sessionsCommand())

	// The first signal asks for a tidy end, and the second is not caught.
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(ctx, release)

	cmd, err := root.ExecuteContextC(ctx)
	if code, reported := errors.AsType[exitCode](err); reported || err == nil {
		return int(code)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	note("%v", err)
	if cmd == run {
		return exitRunFailed
	}
	return 1
}

// note speaks for Cubby, on stderr.
func note(format string, args ...any) { fmt.Fprint(os.Stderr, noteText(format, args...)) }

func noteText(format string, args ...any) string {
	return "cubby: " + fmt.Sprintf(format, args...) + "\n"
}

func printJSON(value any) error { return writeJSON(os.Stdout, value) }

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
