//go:build !linux

package outputdir

import "errors"

func syncFilesystem(string) error { return errors.ErrUnsupported }
