package download

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/machine"
)

// Save writes the content at url to a file and returns its hash. An empty sha256 accepts any content.
func (c Client) Save(ctx context.Context, file, url, sha256 string) (sum string, err error) {
	f, err := createAtomicFile(file)
	if err != nil {
		return "", err
	}
	defer f.Discard()
	if sum, err = c.FetchToFile(ctx, f, machine.Download{URL: url, SHA256: sha256}); err != nil {
		return "", err
	}
	return sum, f.Commit()
}

// Copy is Save for a local file.
func Copy(file, local, sha256 string) error {
	f, err := createAtomicFile(file)
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := CopyVerified(f, local, sha256); err != nil {
		return err
	}
	return f.Commit()
}

func createAtomicFile(file string) (*atomicfile.File, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return nil, err
	}
	return atomicfile.Create(file, 0o644)
}

// FetchToFile replaces the content of f with that of d, and returns its SHA-256. It does not commit f.
func (c Client) FetchToFile(ctx context.Context, f *atomicfile.File, d machine.Download) (sum string, err error) {
	err = c.Retry(ctx, func() error {
		if err := f.Truncate(0); err != nil {
			return err
		}
		sum, err = fetchWithFallback(ctx, io.NewOffsetWriter(f, 0), d, MaxFileSize)
		return err
	})
	return sum, err
}

// CopyVerified copies file to w, and fails if its SHA-256 is not expected. An empty expected accepts any content.
func CopyVerified(w io.Writer, file, expected string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = copyAndVerify(w, f, file, expected, MaxFileSize)
	return err
}
