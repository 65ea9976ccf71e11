package guest

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

const (
	cellScript = runDir + "/cell.sh"
	cellInputs = runDir + "/inputs.json"
	shellState = userDir + "/shell-state"
	// reportFD is the shell's way back to us. It is out of the range that scripts use.
	reportFD = 200
)

//go:embed prelude.sh
var shellPrelude string

// bashDialect feeds commands to a shell's stdin. A cell is a file that the
// shell sources, so it is parsed as written and cannot read what follows it.
type bashDialect struct{}

func (bashDialect) launch(_ []string, _, stdout, stderr, control int) ([]string, []int) {
	return []string{"/bin/bash", "--noprofile", "--norc", "-s"}, []int{control, stdout, stderr}
}

func (bashDialect) greeting() string {
	// Bash reads stdin a byte at a time, so the prelude comes from a file.
	script := runDir + "/prelude.sh"
	_ = os.WriteFile(script, []byte(shellPrelude), 0o644) // if this fails, the shell says so
	return fmt.Sprintf("exec %d>&0 201>&1 202>&2; . %s %s\n", reportFD, script, shellState) + report("ready")
}

// report is a line of its own, since some errors make bash drop the rest of a line.
func report(id string) string {
	return fmt.Sprintf("{ builtin echo %s $? >&%d;} 2>&-\n", id, reportFD)
}

func (bashDialect) send(control io.Writer, cell wire.Cell) error {
	var commands string
	if cell.Inputs != nil {
		if err := os.WriteFile(cellInputs, cell.Inputs, 0o644); err != nil {
			return err
		}
		commands = "inputs=$(<" + cellInputs + ")\n"
	}
	if err := os.WriteFile(cellScript, []byte(cell.Code), 0o644); err != nil {
		return err
	}
	// Redirecting from copies of the streams makes a cell's own `exec >log` end with it.
	commands += fmt.Sprintf("builtin . %s </dev/null >&201 2>&202 %d>&- 201>&- 202>&-\n", cellScript, reportFD)
	if cell.Final {
		commands += "builtin exit\n"
	}
	_, err := io.WriteString(control, commands+report(cell.ID))
	return err
}

func (bashDialect) receive(control *bufio.Reader) (message, error) {
	line, err := control.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return message{}, err
	}
	id, status, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	code, err := strconv.Atoi(status)
	if err != nil {
		return message{}, fmt.Errorf("%w: the shell sent no status", wire.ErrProtocol)
	}
	return message{outcome: &wire.Outcome{ID: id, ExitCode: code}}, nil
}

func (bashDialect) exitKeptState() bool {
	info, err := os.Stat(shellState)
	return err == nil && info.Size() > 0
}

func (bashDialect) stopSignal() unix.Signal { return unix.SIGINT }

func (bashDialect) askWhere(*child) {}

// explainExit takes `exit 3` and `set -e` as ordinary ways for a cell to end.
func (bashDialect) explainExit(process *child, _ wire.Cell) wire.Outcome {
	outcome := wire.Outcome{ExitCode: process.exitCode()}
	if process.status.Signaled() {
		outcome.Death = "the shell " + process.ending()
	}
	return outcome
}
