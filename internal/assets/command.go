package assets

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// How much of a failed command's output goes into its error.
const (
	tailBytes = 4096
	tailLines = 20
)

// Run runs cmd to its end, in Scratch unless cmd.Dir is set. Output that cmd
// does not redirect goes to a log, whose tail is part of any error. The command
// and its descendants are killed when ctx ends, when it exits and when this
// process dies.
func (b *Build) Run(ctx context.Context, cmd *exec.Cmd) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	log, err := os.CreateTemp(b.work, "log-")
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if cmd.Dir == "" {
		cmd.Dir = b.Scratch
	}
	// Keeps a killed command's temporary files where the next run sweeps.
	cmd.Env = append(cmd.Environ(), "TMPDIR="+b.work)

	group, err := startProcessGroup()
	if err != nil {
		return err
	}
	defer group.close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, group.leader.Process.Pid
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, group.kill)()
	if err := cmd.Wait(); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%s: %w%s", filepath.Base(cmd.Args[0]), err, tail(log))
	}
	return nil
}

// Output is Run that returns the command's standard output, trimmed.
func (b *Build) Output(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	err := b.Run(ctx, cmd)
	return strings.TrimSpace(stdout.String()), err
}

// tail returns the log's last lines, each indented on a line of its own.
func tail(log *os.File) string {
	info, err := log.Stat()
	if err != nil {
		return ""
	}
	data, _ := io.ReadAll(io.NewSectionReader(log, max(0, info.Size()-tailBytes), tailBytes))
	lines := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(0, len(lines)-tailLines):]
	return strings.Join(append([]string{""}, lines...), "\n    ")
}

// processGroup is a process group whose leader kills it when a pipe from this
// process closes. Pdeathsig would reach our children but not theirs.
type processGroup struct {
	leader   *exec.Cmd
	lifeline io.Closer
}

func startProcessGroup() (*processGroup, error) {
	leader := exec.Command("/bin/sh", "-c", "read -r never; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &processGroup{leader: leader, lifeline: lifeline}, leader.Start()
}

func (g *processGroup) kill() { _ = g.lifeline.Close() }

func (g *processGroup) close() {
	g.kill()
	_ = g.leader.Wait() // always "killed"
}
