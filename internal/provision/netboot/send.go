package netboot

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
)

// chunkSize is the number of bytes that a client must receive within each clientTimeout.
const chunkSize = 2 << 20

// sendContent writes content as the response. A stalled client is disconnected, but the total transfer time is not limited.
func sendContent(w http.ResponseWriter, r *http.Request, content extent.Map) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(content.Size, 10))
	if r.Method == http.MethodHead {
		return
	}
	sent := int64(0)
	// copyUntil copies from source until the response has reached the offset end. After a failure the response is shorter
	// than its Content-Length, which the client treats as an error.
	copyUntil := func(source io.Reader, end int64) bool {
		for sent < end {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clientTimeout)) // The write fails too.
			n, err := io.CopyN(w, source, min(chunkSize, end-sent))
			if sent += n; err != nil {
				return false
			}
		}
		return true
	}
	newRemainderReader := func() io.Reader { return io.NewSectionReader(content, sent, content.Size) }
	for _, e := range content.Extents {
		if f := reopenExtentFile(e); f != nil {
			ok := copyUntil(newRemainderReader(), e.Offset) && copyUntil(f, e.End())
			f.Close()
			if !ok {
				return
			}
		}
	}
	copyUntil(newRemainderReader(), content.Size)
}

// reopenExtentFile opens a large extent's file with an independent file offset, which lets net/http use sendfile. It returns nil
// for an extent that must be copied through memory.
func reopenExtentFile(e extent.Extent) *os.File {
	shared, ok := e.Source.(*os.File)
	if !ok || e.Length < chunkSize {
		return nil
	}
	f, err := os.Open(fmt.Sprint("/proc/self/fd/", shared.Fd()))
	if err != nil {
		return nil
	}
	if _, err := f.Seek(e.SourceOffset, io.SeekStart); err != nil {
		f.Close()
		return nil
	}
	return f
}
