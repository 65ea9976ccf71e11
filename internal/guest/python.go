package guest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cubby/cubby/internal/wire"
)

// stackDump is where the kernel's faulthandler writes on SIGUSR2 and on a crash.
const stackDump = userDir + "/python-stack"

// pythonDialect runs python/cubby_kernel.
type pythonDialect struct{}

func (pythonDialect) launch(preload []string, null, stdout, stderr, control int) ([]string, []int) {
	// -P and -s keep users' files from shadowing what the kernel imports as it starts.
	argv := append([]string{"/usr/bin/python3", "-P", "-s", "-m", "cubby_kernel", stackDump}, preload...)
	return argv, []int{null, stdout, stderr, control}
}

func (pythonDialect) greeting() string { return "" }

func (pythonDialect) send(control io.Writer, cell wire.Cell) error {
	return wire.WriteJSON(control, wire.KindRequest, cell)
}

func (pythonDialect) receive(control *bufio.Reader) (message, error) {
	kind, payload, err := wire.ReadFrame(control, wire.MaxFrameBytes/2)
	switch {
	case err != nil:
		return message{}, err
	case kind == wire.KindDisplay, kind == wire.KindLog:
		return message{kind: kind, payload: payload}, nil
	case kind == wire.KindReply:
		var said wire.Outcome
		if err := wire.Decode(payload, &said); err != nil {
			return message{}, err
		}
		said.Death, said.StateLost, said.Usage = "", false, nil // not the kernel's to say
		return message{outcome: &said}, nil
	}
	return message{}, fmt.Errorf("%w: the kernel sent a frame of kind %#x", wire.ErrProtocol, byte(kind))
}

func (pythonDialect) exitKeptState() bool { return false }

func (pythonDialect) askWhere(process *child) { process.signal(unix.SIGUSR2) }

var cellFrame = regexp.MustCompile(`File "(<cell-\d+>)", line (\d+) in (\S+)`)

func (pythonDialect) explainExit(process *child) wire.Outcome {
	outcome := wire.Outcome{ExitCode: process.exitCode(), Death: "the Python interpreter " + process.ending()}
	var lines []string
	for _, frame := range cellFrame.FindAllStringSubmatch(readUserFile(stackDump, 16<<10), 20) {
		lines = append(lines, fmt.Sprintf("  File %q, line %s, in %s\n", frame[1], frame[2], frame[3]))
	}
	_ = os.Remove(stackDump) // absent if the kernel died as it started
	if len(lines) > 0 {
		slices.Reverse(lines)
		outcome.Error = &wire.Exception{Traceback: "Traceback (most recent call last):\n" + strings.Join(lines, "")}
	}
	return outcome
}
