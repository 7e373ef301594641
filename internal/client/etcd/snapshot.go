package etcd

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// SnapshotSuffix is the time layout that ends the name of a snapshot.
const SnapshotSuffix = "20060102T150405Z.db"

// SnapshotIdleTimeout bounds the time without progress in a snapshot stream. The total time is unbounded.
const SnapshotIdleTimeout = 2 * time.Minute

// WriteSnapshot writes the member's database to w, in the form that etcdutl restores. It fails unless
// the stream ends with the checksum of the preceding data.
func (c Client) WriteSnapshot(ctx context.Context, w io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idleTimer := time.AfterFunc(SnapshotIdleTimeout, func() { cancel(fmt.Errorf("no data received for %s", SnapshotIdleTimeout)) })
	defer idleTimer.Stop()
	body, err := c.post(ctx, "maintenance/snapshot", struct{}{})
	if err == nil {
		defer body.Close()
		err = copySnapshot(w, ProgressReader{body, func() { idleTimer.Reset(SnapshotIdleTimeout) }})
	}
	if err != nil {
		return fmt.Errorf("take a snapshot at %s: %w", c.URL, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// ProgressReader calls OnProgress after each Read that returns data.
type ProgressReader struct {
	io.ReadCloser
	OnProgress func()
}

func (r ProgressReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if n > 0 {
		r.OnProgress()
	}
	return n, err
}

func copySnapshot(w io.Writer, stream io.Reader) error {
	hash := sha256.New()
	for decoder := json.NewDecoder(stream); ; {
		var chunk struct {
			Result struct{ Blob []byte }
			Error  *serverError
		}
		switch err := decoder.Decode(&chunk); {
		case errors.Is(err, io.EOF):
			return errors.New("the stream ended without a matching checksum")
		case err != nil:
			return err
		case chunk.Error != nil:
			return chunk.Error
		}
		blob := chunk.Result.Blob
		if _, err := w.Write(blob); err != nil {
			return err
		}
		if bytes.Equal(blob, hash.Sum(nil)) {
			return nil
		}
		hash.Write(blob)
	}
}

// VerifySnapshot reads a snapshot of the given size, and verifies and returns its trailing SHA-256 checksum.
func VerifySnapshot(snapshot io.Reader, size int64) (string, error) {
	hash := sha256.New()
	if _, err := io.CopyN(hash, snapshot, size-sha256.Size); err != nil {
		return "", err
	}
	sum, err := io.ReadAll(snapshot)
	if err != nil {
		return "", err
	}
	if size <= sha256.Size || !bytes.Equal(sum, hash.Sum(nil)) {
		return "", errors.New("the file is truncated, corrupt or not an etcd snapshot")
	}
	return fmt.Sprintf("%x", sum), nil
}
