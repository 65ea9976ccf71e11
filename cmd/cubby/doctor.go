package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubby/cubby/internal/doctor"
	"github.com/cubby/cubby/internal/home"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, and name each problem with its fix",
		Long: `Check this host, and name each problem with its fix, and each limit that it
cannot enforce. The exit code is 1 if sandboxes cannot run here.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := home.Locate()
			if err != nil {
				return err
			}
			var verdict error
			findings := doctor.Examine(cmd.Context(), h)
			for _, f := range findings {
				if f.Level == doctor.Problem {
					verdict = exitCode(1)
				}
				if !asJSON {
					text := strings.TrimSpace(f.Detail + "\n" + f.Fix)
					fmt.Printf("%-8s %-11s %s\n", f.Level, f.Topic, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 21)))
				}
			}
			if asJSON {
				if err := printJSON(map[string]any{"items": findings, "next": nil}); err != nil {
					return err
				}
			}
			return verdict
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
