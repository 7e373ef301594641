//go:build !linux

package baseos

import "os/exec"

// configureEmulation is a no-op, because a base can only be built on Linux.
func configureEmulation(*exec.Cmd, string) {}
