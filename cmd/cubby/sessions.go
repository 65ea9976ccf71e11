package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/client"
	"github.com/cubby/cubby/internal/image"
)

func sessionsCommand() *cobra.Command {
	var asJSON bool
	var options api.SessionOptions
	// withClient runs an action against the server, set up for an image if it will start one.
	withClient := func(needs *string, act func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			c, release, err := connect(cmd.Context(), configFlags{}, *needs)
			if err != nil {
				return err
			}
			defer release()
			return act(cmd.Context(), c, args)
		}
	}
	nothing := new("")
	show := func(session api.Session, err error) error {
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(session)
		}
		return printSessions(session)
	}
	list := withClient(nothing, func(ctx context.Context, c *client.Client, _ []string) error {
		sessions, err := c.Sessions(ctx)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(api.List[api.Session]{Items: sessions})
		}
		return printSessions(sessions...)
	})

	create := &cobra.Command{
		Use: "create [NAME]", Short: "Start a session", Args: cobra.MaximumNArgs(1),
		RunE: withClient(&options.Image, func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) > 0 {
				options.Name = args[0]
			}
			return show(c.CreateSession(ctx, options))
		}),
	}
	create.Flags().StringVar(&options.Image, "image", image.Names()[0], "the `IMAGE`: data or slim")
	create.Flags().StringToStringVar(&options.Env, "env", nil, "an environment variable, as `NAME=VALUE`; repeatable")

	cmd := &cobra.Command{Use: "sessions", Short: "List, create, show and delete sessions", Args: cobra.NoArgs, RunE: list}
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(create,
		&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List sessions, oldest first", Args: cobra.NoArgs, RunE: list},
		&cobra.Command{
			Use: "show SESSION", Aliases: []string{"get"}, Short: "Describe a session, by id or name", Args: cobra.ExactArgs(1),
			RunE: withClient(nothing, func(ctx context.Context, c *client.Client, args []string) error {
				return show(c.Session(ctx, args[0]))
			}),
		},
		&cobra.Command{
			Use: "interrupt SESSION", Short: "Stop the cell that is running", Args: cobra.ExactArgs(1),
			RunE: withClient(nothing, func(ctx context.Context, c *client.Client, args []string) error {
				interrupted, err := c.Interrupt(ctx, args[0])
				if err == nil && !interrupted {
					note("no cell was running")
				}
				return err
			}),
		},
		&cobra.Command{
			Use: "delete SESSION...", Aliases: []string{"rm"}, Short: "End sessions, and remove their variables and files", Args: cobra.MinimumNArgs(1),
			RunE: withClient(nothing, func(ctx context.Context, c *client.Client, args []string) (err error) {
				for _, session := range args {
					err = errors.Join(err, c.DeleteSession(ctx, session))
				}
				return err
			}),
		},
	)
	return cmd
}

func printSessions(sessions ...api.Session) error {
	rows := "ID\tNAME\tSTATE\tIMAGE\tMEMORY LIMIT\tCREATED\n"
	for _, s := range sessions {
		name := "-"
		if s.Name != nil {
			name = *s.Name
		}
		rows += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\n", s.ID, name, s.State, s.Image.Name,
			humanize.IBytes(uint64(s.Limits.MemoryBytes)), s.CreatedAt.Local().Format(time.DateTime))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err := table.Write([]byte(rows))
	return errors.Join(err, table.Flush())
}
