package assets

import (
	"context"
	"os"
	"os/exec"
	"runtime"
)

// Go runs the go command in dir so that it builds static programs for this
// machine, whatever the user's Go settings. Their module proxy and caches are
// kept. extraEnv has the last word.
func (b *Build) Go(ctx context.Context, dir string, extraEnv []string, args ...string) error {
	return b.Run(ctx, goCommand(dir, extraEnv, args...))
}

func goCommand(dir string, extraEnv []string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	// None is empty, since an empty variable lets `go env -w` settings through.
	cmd.Env = append(os.Environ(),
		"CGO_ENABLED=0", "GOWORK=off", "GO111MODULE=on", "GOFLAGS=-buildvcs=false", "GOTOOLCHAIN=auto",
		"GOOS=linux", "GOARCH="+runtime.GOARCH, "GOAMD64=v1", "GOARM64=v8.0",
	)
	cmd.Env = append(cmd.Env, extraEnv...)
	return cmd
}
