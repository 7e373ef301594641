//go:build !linux

package diskspace

import "errors"

// Stat describes the filesystem that contains a path.
func Stat(string) (Stats, error) { return Stats{}, errors.ErrUnsupported }
