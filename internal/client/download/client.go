// Package download fetches files over HTTP, verifies their SHA-256, and retries.
package download

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	// MaxBytes is the maximum size of a download into memory.
	MaxBytes = 32 << 20
	// MaxFileSize is the maximum size of a file, so that an endless response cannot fill the disk.
	MaxFileSize = 2 << 30

	stallTimeout = time.Minute
)

// transport takes its proxy from the environment. It never decompresses, because hashes cover the bytes as stored.
var transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, IdleConnTimeout: stallTimeout}

// Client downloads files. The zero value retries until its context ends, and logs nothing.
type Client struct {
	// Attempts limits the attempts per download. If it is set, a permanent error (a missing or corrupt file) is not
	// retried.
	Attempts int
	// Log receives the error of each failed attempt, unless it equals the previous attempt's.
	Log func(format string, args ...any)
}

// MismatchError reports content that does not have the expected hash.
type MismatchError struct{ Source, Actual, Expected string }

func (e *MismatchError) Error() string {
	return fmt.Sprintf("checksum mismatch: %s has SHA-256 %s, expected %s", e.Source, e.Actual, e.Expected)
}

// FetchBytes returns the content at url. An empty sha256 accepts any content.
func (c Client) FetchBytes(ctx context.Context, url, sha256 string) ([]byte, error) {
	return c.FetchContent(ctx, machine.Download{URL: url, SHA256: sha256})
}

// FetchContent is FetchBytes for a download that may have an origin behind its mirror.
func (c Client) FetchContent(ctx context.Context, d machine.Download) ([]byte, error) {
	var content bytes.Buffer
	err := c.Retry(ctx, func() error {
		content.Reset()
		_, err := fetchWithFallback(ctx, &content, d, MaxBytes)
		return err
	})
	if err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// HashURL returns the SHA-256 of the content at url, and discards the content.
func (c Client) HashURL(ctx context.Context, url string) (sum string, err error) {
	err = c.Retry(ctx, func() error {
		sum, err = fetchURL(ctx, io.Discard, url, "", MaxFileSize)
		return err
	})
	return sum, err
}

// errNotFound represents status 404, and the 403 that an object store returns for a missing object.
var errNotFound = errors.New("the file is missing or private")

// fetchWithFallback falls back to d.Origin only if the mirror reports that the file is missing. A mirror may therefore
// contain only kubekiln-node, and an unreachable or corrupt mirror is still detected.
func fetchWithFallback(ctx context.Context, w io.Writer, d machine.Download, limit int64) (string, error) {
	sum, err := fetchURL(ctx, w, d.URL, d.SHA256, limit)
	if d.Origin == "" || !errors.Is(err, errNotFound) {
		return sum, err
	}
	sum, originErr := fetchURL(ctx, w, d.Origin, d.SHA256, limit)
	if originErr != nil {
		return "", fmt.Errorf("%s; %w", err.Error(), originErr)
	}
	return sum, nil
}

// fetchURL sends one request, copies the response body to w, and returns its SHA-256.
func fetchURL(ctx context.Context, w io.Writer, url, expected string, limit int64) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stallTimer := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("read timeout: no data received for %s", stallTimeout)) })
	defer stallTimer.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		// The parser's error quotes the URL.
		return "", permanentError{errors.New("the download's URL is malformed")}
	}
	source := redact.URLs(request.URL.String())
	response, err := (&http.Client{Transport: transport, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return "", fmt.Errorf("get %s: %w", source, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		err := fmt.Errorf("get %s: %s", source, response.Status)
		if code == http.StatusNotFound || code == http.StatusForbidden {
			err = fmt.Errorf("%w: %w", err, errNotFound)
		}
		if code < 500 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout {
			err = permanentError{err}
		}
		return "", err
	}
	return copyAndVerify(w, progressReader{response.Body, stallTimer}, source, expected, limit)
}

// maxRedirectCount is the default of net/http, which a CheckRedirect function replaces.
const maxRedirectCount = 10

// checkRedirect removes the Referer header, in which net/http would send the first URL's query to the next host.
func checkRedirect(request *http.Request, previous []*http.Request) error {
	if len(previous) >= maxRedirectCount {
		return fmt.Errorf("stopped after %d redirects", maxRedirectCount)
	}
	request.Header.Del("Referer")
	return nil
}

// copyAndVerify copies at most limit bytes and returns their SHA-256, which must equal expected unless that is empty.
func copyAndVerify(w io.Writer, r io.Reader, source, expected string, limit int64) (string, error) {
	hash := sha256.New()
	n, err := io.CopyBuffer(io.MultiWriter(w, hash), io.LimitReader(r, limit+1), make([]byte, 256<<10))
	if err != nil {
		return "", fmt.Errorf("copy %s: %w", source, err)
	}
	if n > limit {
		return "", permanentError{fmt.Errorf("%s is larger than %d MiB", source, limit>>20)}
	}
	actual := hex.EncodeToString(hash.Sum(nil))
	if expected != "" && !strings.EqualFold(actual, expected) {
		return "", permanentError{&MismatchError{Source: source, Actual: actual, Expected: expected}}
	}
	return actual, nil
}

// progressReader resets a stall timer at every read.
type progressReader struct {
	io.Reader
	stallTimer *time.Timer
}

func (r progressReader) Read(p []byte) (int, error) {
	r.stallTimer.Reset(stallTimeout)
	return r.Reader.Read(p)
}
