package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// transferTimeout allows etcd's maximum recommended database size, 8 GiB, at 5 MiB/s.
const transferTimeout = 30 * time.Minute

// sendTransferRequest sends one request to the backup store. Its errors omit the URL, which may be signed.
func sendTransferRequest(ctx context.Context, method, target string, body io.Reader, size int64) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	req.ContentLength = size
	resp, err := http.DefaultClient.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s %s: %w", method, req.URL.Host, failure.Err)
	}
	// Go follows most redirects of a PUT with a GET, whose success stores nothing.
	if resp.StatusCode/100 != 2 || resp.Request.Method != method {
		resp.Body.Close()
		return nil, fmt.Errorf("%s %s: got status %s for a %s request", method, req.URL.Host, resp.Status, resp.Request.Method)
	}
	return resp.Body, nil
}

// Download copies the snapshot at location, which is a URL or an absolute path, to the file destination.
func Download(ctx context.Context, location, destination string) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	var source io.ReadCloser
	var err error
	if filepath.IsAbs(location) {
		source, err = os.Open(location)
	} else {
		source, err = sendTransferRequest(ctx, http.MethodGet, location, nil, 0)
	}
	if err != nil {
		return err
	}
	defer source.Close()
	f, err := os.OpenFile(destination, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, source)
	return errors.Join(err, f.Close())
}
