package download

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"

	"github.com/kubekiln/kubekiln/machine"
)

// ResolveChecksum returns the expected SHA-256 of d: d.SHA256 if it is set, and otherwise the one published at d.ChecksumURL.
func (c Client) ResolveChecksum(ctx context.Context, d machine.Download) (sum string, err error) {
	if d.SHA256 != "" {
		return d.SHA256, nil
	}
	if d.ChecksumURL == "" {
		return "", fmt.Errorf("download %s has neither a SHA-256 nor a checksum URL", d.Name)
	}
	err = c.Retry(ctx, func() error {
		var list strings.Builder
		if _, err := fetchURL(ctx, &list, d.ChecksumURL, "", MaxBytes); err != nil {
			return err
		}
		if sum = findChecksum(list.String(), path.Base(d.Name)); sum == "" {
			return permanentError{fmt.Errorf("%s contains no SHA-256 for %s", d.ChecksumURL, path.Base(d.Name))}
		}
		return nil
	})
	return sum, err
}

// findChecksum reads a bare hash, as Kubernetes publishes, or the output of sha256sum, which runc
// wraps in a PGP signature.
func findChecksum(list, file string) string {
	if bare := strings.TrimSpace(list); isSHA256(bare) {
		return strings.ToLower(bare)
	}
	for line := range strings.Lines(list) {
		fields := strings.Fields(line)
		if len(fields) == 2 && isSHA256(fields[0]) && path.Base(strings.TrimPrefix(fields[1], "*")) == file {
			return strings.ToLower(fields[0])
		}
	}
	return ""
}

func isSHA256(s string) bool {
	sum, err := hex.DecodeString(s)
	return err == nil && len(sum) == sha256.Size
}
