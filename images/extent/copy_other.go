//go:build !linux

package extent

import "os"

func copyExtent(f *os.File, e Extent) error { return copyThroughMemory(f, e) }
