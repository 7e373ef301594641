//go:build unix

package outputdir

import (
	"os"
	"syscall"
)

// isLocked reports whether another process holds a byte-range lock on file, as QEMU does on an image
// and on its backing files from the moment it opens them.
func isLocked(file string) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	return syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type != syscall.F_UNLCK
}
