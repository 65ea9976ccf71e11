package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubby/cubby/client"
	"github.com/cubby/cubby/internal/config"
	"github.com/cubby/cubby/internal/home"
	"github.com/cubby/cubby/internal/sandbox"
	"github.com/cubby/cubby/internal/server"
)

// configFlags are --config and --mcp.
type configFlags struct{ config, mcp string }

func (f *configFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "Cubby's configuration `FILE`, in YAML or JSON")
	cmd.Flags().StringVar(&f.mcp, "mcp", "", "a desktop client's MCP `FILE`, whose servers are added")
}

func (f configFlags) given() bool { return f != configFlags{} }

// connect returns a client for CUBBY_URL, or else for the home's server. If the
// command is going to need an image, set-up is done first, where its progress can be seen.
func connect(ctx context.Context, flags configFlags, image string) (_ *client.Client, release func(), err error) {
	key := strings.TrimSpace(os.Getenv("CUBBY_API_KEY"))
	if address := os.Getenv("CUBBY_URL"); address != "" {
		return &client.Client{URL: address, Key: key}, func() {}, checkRemote(address, key, flags)
	}
	var cfg *config.Config
	if flags.given() {
		if cfg, err = config.Load(flags.config, flags.mcp); err != nil {
			return nil, nil, err
		}
	}
	h, err := home.Locate()
	if err != nil {
		return nil, nil, err
	}
	if err := setUpIfNeeded(ctx, h, image); err != nil {
		return nil, nil, err
	}
	connection, err := server.Connect(ctx, h, cfg)
	if err != nil {
		return nil, nil, err
	}
	if connection.Started {
		for _, warning := range connection.Warnings {
			note("warning: %s", warning)
		}
	}
	return &client.Client{URL: server.LocalURL, Key: cmp.Or(key, connection.Token), HTTP: connection.HTTP}, connection.Close, nil
}

func checkRemote(address, key string, flags configFlags) error {
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return errors.New("CUBBY_URL is not a server's address; write it like http://127.0.0.1:7070")
	case flags.given():
		return fmt.Errorf("--config and --mcp cannot change the server at %s; give them to its `cubby serve`, or unset CUBBY_URL", parsed.Redacted())
	case key == "":
		return errors.New("CUBBY_URL is set and CUBBY_API_KEY is not; set it to a key of that server's")
	}
	return nil
}

func setUpIfNeeded(ctx context.Context, h home.Home, image string) error {
	store, err := h.OpenAssets(nil)
	if err != nil || image == "" || sandbox.IsBuilt(store, image) {
		return err
	}
	// A server that is running may have assets of its own.
	if running, err := h.HasServer(); err != nil || running && store.Dir() != runningAssets(h) {
		return err
	}
	return server.SetUp(ctx, h, []string{image}, os.Stderr)
}

func runningAssets(h home.Home) string {
	notice, _ := h.ReadNotice() // a server that is still starting does its own set-up
	return notice.Assets
}
