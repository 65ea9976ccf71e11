package guest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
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

// stopSignal is _STOP in the kernel's interrupts.py.
func (pythonDialect) stopSignal() unix.Signal { return 40 }

func (pythonDialect) askWhere(process *child) { process.signal(unix.SIGUSR2) }

var cellFrame = regexp.MustCompile(`File "(<cell-\d+>)", line (\d+) in (\S+)`)

func (pythonDialect) explainExit(process *child, cell wire.Cell) wire.Outcome {
	outcome := wire.Outcome{ExitCode: process.exitCode(), Death: "the Python interpreter " + process.ending()}
	frames := cellFrame.FindAllStringSubmatch(readUserFile(stackDump, 16<<10), 20)
	_ = os.Remove(stackDump) // absent if the kernel died as it started
	if len(frames) == 0 {
		return outcome
	}
	slices.Reverse(frames)
	source := strings.Split(cell.Code, "\n")
	traceback := "Traceback (most recent call last):\n"
	for _, frame := range frames {
		traceback += fmt.Sprintf("  File %q, line %s, in %s\n", frame[1], frame[2], frame[3])
		// The source of earlier cells died with the kernel.
		if line, _ := strconv.Atoi(frame[2]); frame[1] == frames[0][1] && frames[0][3] == "<module>" && line >= 1 && line <= len(source) {
			traceback += fmt.Sprintf("    %.200s\n", strings.TrimSpace(source[line-1]))
		}
	}
	outcome.Error = &wire.Exception{Traceback: traceback}
	return outcome
}
