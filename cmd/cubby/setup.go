package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/image"
	"github.com/cubby/cubby/internal/server"
)

func setupCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Build gVisor and the default image",
		Long: `Build gVisor and the default image into CUBBY_ASSETS. Other commands do this on
first use. It is safe to interrupt, and to run twice at once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := home.Locate()
			if err != nil {
				return err
			}
			images := image.Names()
			if !all {
				images = images[:1]
			}
			if err := server.SetUp(cmd.Context(), h, images, os.Stderr); err != nil {
				return err
			}
			fmt.Printf("Ready: %s, in %s\n", strings.Join(images, " and "), h.Assets)
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "build every built-in image")
	return cmd
}
