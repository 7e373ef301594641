package qemu

import "syscall"

// newProcessAttributes makes the kernel kill QEMU when its parent exits. A separate process group keeps the terminal's SIGINT
// from reaching QEMU, so that only this process decides when it stops.
func newProcessAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
