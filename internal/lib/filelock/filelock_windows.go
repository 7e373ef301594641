package filelock

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sys/windows"
)

// newFlock locks a file in dir, because Windows cannot lock a directory. Windows deletes the file when it is closed.
func newFlock(dir string) *flock.Flock {
	return flock.New(filepath.Join(dir, ".kubekiln-busy"), flock.SetFlag(os.O_CREATE|os.O_RDWR|windows.FILE_FLAG_DELETE_ON_CLOSE))
}

// isSharingViolation detects another holder of the lock: os.OpenFile cannot open a file that is open with FILE_FLAG_DELETE_ON_CLOSE.
func isSharingViolation(err error) bool { return errors.Is(err, windows.ERROR_SHARING_VIOLATION) }
