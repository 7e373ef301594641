//go:build unix

package filelock

import (
	"os"

	"github.com/gofrs/flock"
)

// newFlock locks dir itself, opened read-only, so no file is created.
func newFlock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

func isSharingViolation(error) bool { return false }
