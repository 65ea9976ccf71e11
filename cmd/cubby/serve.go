package main

import (
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/server"
)

func serveCommand() *cobra.Command {
	var flags configFlags
	var address string
	options := server.Options{Log: slog.New(slog.NewTextHandler(os.Stderr, nil)), Progress: os.Stderr}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API",
		Long: `Serve the HTTP API. Every request but /healthz needs the operator's key:
CUBBY_OPERATOR_KEY, or else the file operator.key in CUBBY_HOME.

On Ctrl-C, SIGTERM or "cubby stop", sessions are saved for the next server.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Config, err = config.Load(flags.config, flags.mcp); err != nil {
				return err
			}
			if options.Home, err = home.Locate(); err != nil {
				return err
			}
			if options.Listener, err = net.Listen("tcp", address); err != nil {
				return fmt.Errorf("%w; give --listen a free HOST:PORT, or stop the server that has this one", err)
			}
			return server.Run(cmd.Context(), options)
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:7070", "the `HOST:PORT` to listen on")
	cmd.Flags().BoolVar(&options.AllowUnenforcedLimits, "allow-unenforced-limits", false, "start even if this host cannot enforce the CPU or memory limit")
	return cmd
}

func daemonCommand() *cobra.Command {
	return &cobra.Command{
		Use:    server.DaemonCommand,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := home.Locate()
			if err != nil {
				return err
			}
			return server.RunDaemon(cmd.Context(), h)
		},
	}
}
