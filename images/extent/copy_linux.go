package extent

import (
	"os"

	"golang.org/x/sys/unix"
)

// copyExtent copies e to f in the kernel, which shares blocks if the filesystem supports reflinks. It starts writeback
// immediately, so that the final sync has little data to flush.
func copyExtent(f *os.File, e Extent) error {
	defer unix.SyncFileRange(int(f.Fd()), e.Offset, e.Length, unix.SYNC_FILE_RANGE_WRITE) //nolint:errcheck // only a hint
	source, ok := e.Source.(*os.File)
	for ok && e.Length > 0 {
		n, err := unix.CopyFileRange(int(source.Fd()), &e.SourceOffset, int(f.Fd()), &e.Offset, int(e.Length), 0)
		if err != nil || n == 0 {
			break // For example, across filesystems. An I/O error recurs in the fallback, which reports it.
		}
		e.Length -= int64(n)
	}
	return copyThroughMemory(f, e)
}
