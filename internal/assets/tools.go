package assets

import (
	"errors"
	"go/version"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// Tool is a host program that set-up runs but cannot get for itself.
type Tool struct {
	Command string
	// Packages maps a package manager (apt-get, dnf, pacman, zypper, apk) to
	// the packages that provide the tool.
	Packages map[string]string
	// Otherwise says how to get the tool where Packages has no answer.
	Otherwise string
	// Flaw, if set, says why the installed tool will not do, or returns "".
	Flaw func() string
}

// Go is a go command new enough to fetch the toolchain that a recipe names.
// Debian's and Ubuntu's own packages are often too old for that.
var Go = Tool{
	Command:  "go",
	Packages: map[string]string{"dnf": "golang", "pacman": "go", "zypper": "go", "apk": "go"},
	Otherwise: "curl -fsSL https://go.dev/dl/go1.26.8.linux-" + runtime.GOARCH + ".tar.gz | sudo tar -xzC /usr/local" +
		" && export PATH=/usr/local/go/bin:$PATH",
	Flaw: func() string {
		cmd := exec.Command("go", "env", "GOVERSION")
		cmd.Env = append(os.Environ(), "GOTOOLCHAIN=local", "GOFLAGS=-buildvcs=false")
		out, _ := cmd.Output()
		found, _, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
		if version.IsValid(found) && version.Compare(found, "go1.21") < 0 {
			return found + " is older than go1.21"
		}
		return ""
	},
}

// GCC is a C compiler with the kernel's headers.
var GCC = Tool{
	Command: "gcc",
	Packages: map[string]string{
		"apt-get": "gcc libc6-dev", "dnf": "gcc", "pacman": "gcc", "zypper": "gcc", "apk": "gcc musl-dev linux-headers",
	},
	Otherwise: "install gcc and the Linux headers with your package manager",
	Flaw: func() string {
		if exec.Command("gcc", "-fsyntax-only", "-include", "asm/unistd.h", "-xc", os.DevNull).Run() != nil {
			return "it cannot find the Linux headers"
		}
		return ""
	},
}

// installCommands maps the IDs in os-release(5) to how packages are installed.
var installCommands = map[string]string{
	"debian": "apt-get install -y",
	"ubuntu": "apt-get install -y",
	"fedora": "dnf install -y",
	"rhel":   "dnf install -y",
	"arch":   "pacman -S --needed",
	"suse":   "zypper install -y",
	"alpine": "apk add",
}

// Missing returns one error that names each tool this host lacks and the
// commands that install them, or nil if it lacks none.
func Missing(tools ...Tool) error {
	osRelease, _ := os.ReadFile("/etc/os-release") // without it, the advice is generic
	return missing(tools, string(osRelease), os.Geteuid() == 0)
}

func missing(tools []Tool, osRelease string, isRoot bool) error {
	install := installCommand(osRelease)
	manager, _, _ := strings.Cut(install, " ")
	var seen, problems, packages, fixes []string
	for _, tool := range tools {
		if slices.Contains(seen, tool.Command) {
			continue
		}
		seen = append(seen, tool.Command)
		problem := tool.problem()
		if problem == "" {
			continue
		}
		problems = append(problems, tool.Command+" ("+problem+")")
		if names, ok := tool.Packages[manager]; ok {
			packages = append(packages, names)
		} else if !slices.Contains(fixes, tool.Otherwise) {
			fixes = append(fixes, tool.Otherwise)
		}
	}
	if len(problems) == 0 {
		return nil
	}
	if len(packages) > 0 {
		fixes = slices.Insert(fixes, 0, "sudo "+install+" "+strings.Join(packages, " "))
	}
	message := "set-up needs " + strings.Join(problems, ", ") + ". To fix that:\n    " + strings.Join(fixes, "\n    ")
	if isRoot {
		message = strings.ReplaceAll(message, "sudo ", "")
	}
	return errors.New(message)
}

func (t Tool) problem() string {
	if _, err := exec.LookPath(t.Command); err != nil {
		return "not on PATH"
	}
	if t.Flaw != nil {
		return t.Flaw()
	}
	return ""
}

func installCommand(osRelease string) string {
	for line := range strings.Lines(osRelease) {
		key, ids, _ := strings.Cut(strings.TrimSpace(line), "=")
		if key != "ID" && key != "ID_LIKE" {
			continue
		}
		for id := range strings.FieldsSeq(strings.Trim(ids, `"'`)) {
			if command, ok := installCommands[id]; ok {
				return command
			}
		}
	}
	return ""
}
