package baseos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
)

// toolPackages maps each executable that a build runs to its Debian package.
var toolPackages = map[string]string{
	"mmdebstrap":  "mmdebstrap",
	"mksquashfs":  "squashfs-tools",
	"veritysetup": "cryptsetup-bin",
}

// unsharePath is part of every Linux system's util-linux.
const unsharePath = "/usr/bin/unshare"

const (
	// toolTimeout allows for mmdebstrap under CPU emulation on a slow host.
	toolTimeout = 24 * time.Hour
	// maxErrorLineCount is the number of lines at the end of a tool's output that an error quotes.
	maxErrorLineCount = 25
)

// runTool runs a build tool in dir and returns its combined output. Each option can modify the command before it starts.
func runTool(ctx context.Context, dir, name string, args []string, options ...func(*exec.Cmd)) (string, error) {
	path, err := findTool(name)
	if err != nil {
		return "", err
	}
	var output bytes.Buffer
	_, err = command.Run(ctx, toolTimeout, append([]string{path}, args...), func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
		// An interrupted mmdebstrap unmounts and removes its root; a killed one cannot.
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		cmd.WaitDelay = time.Minute
		for _, option := range options {
			option(cmd)
		}
	})
	if err != nil {
		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		// Unwrap removes the command line, in which the URL of a Debian mirror may have credentials.
		return "", fmt.Errorf("%s: %w\n%s", name, errors.Unwrap(err), strings.Join(lines[max(0, len(lines)-maxErrorLineCount):], "\n"))
	}
	return output.String(), nil
}

func findTool(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		// Debian omits sbin from an unprivileged user's PATH.
		path, err = exec.LookPath(filepath.Join("/usr/sbin", name))
	}
	if err != nil {
		return "", fmt.Errorf("building a base needs %s: install Debian's package %s, "+
			"or pass --base with a file built elsewhere", name, toolPackages[name])
	}
	return path, nil
}
