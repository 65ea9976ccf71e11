// Package cubby embeds the source of what runs inside a sandbox, so that an
// installed binary can build it with no checkout. Programs that talk to a Cubby
// server want the package client.
package cubby

import "embed"

// GuestSource is the part of this module that builds /opt/cubby.
//
//go:embed go.mod go.sum internal/wire/*.go internal/guest/*.go internal/guest/prelude.sh
//go:embed internal/guest/init/*.go internal/guest/python/*.py internal/guest/python/*/*.py
var GuestSource embed.FS
