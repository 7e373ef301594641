//go:build !linux

package cache

import "github.com/kubekiln/kubekiln/internal/lib/filehash"

// HashFile is filehash.SHA256. Results are cached only on Linux.
func HashFile(path string) (string, error) { return filehash.SHA256(path) }
