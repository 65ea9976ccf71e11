package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/server"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the home's server, and wait until it has saved its sessions",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := home.Locate()
			if err != nil {
				return err
			}
			// A server that was killed has left its sandboxes running, and only a server can save them.
			if left, _ := os.ReadDir(h.Path("sandboxes")); len(left) > 0 {
				connection, err := server.Connect(cmd.Context(), h, nil)
				if err != nil {
					return err
				}
				connection.Close()
			}
			wasRunning, err := server.Stop(cmd.Context(), h)
			if err == nil && !wasRunning {
				fmt.Println("No server is running.")
			}
			return err
		},
	}
}
