//go:build !linux

package qemu

import "syscall"

// newProcessAttributes leaves QEMU in the parent's process group, where the terminal's signals reach it too.
func newProcessAttributes() *syscall.SysProcAttr { return nil }
