// Package lockfile reads and writes kubekiln.lock, which pins a cluster's software and identifies its secrets.
package lockfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/filelock"
	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/release"
)

const formatVersion = 1

// File is kubekiln.lock. It contains no secret and belongs in version control.
type File struct {
	Cluster string `yaml:"cluster,omitempty"`
	// CA and Secrets identify the secrets. They are set by the first build.
	CA      string `yaml:"ca,omitempty"`
	Secrets string `yaml:"secrets,omitempty"`
	// Generation and RotatedTokens, which lists public token IDs, detect an older copy of the secrets.
	Generation    int      `yaml:"generation,omitempty"`
	RotatedTokens []string `yaml:"rotatedTokens,omitempty"`
	release.Pins  `yaml:",inline"`
	// Version is the last field, so that it is missing from a truncated file.
	Version int `yaml:"version"`

	hadCredentials bool
}

// GetPath returns the path of the lock file of c.
func GetPath(c *cluster.Cluster) string { return filepath.Join(c.Dir, "kubekiln.lock") }

// Read returns the lock file of c, or the zero value if it does not exist.
func Read(c *cluster.Cluster) (File, error) {
	var lock File
	data, err := os.ReadFile(GetPath(c))
	if errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	} else if err != nil {
		return lock, fmt.Errorf("read the lock file: %w", err)
	}
	switch err := yaml.Unmarshal(data, &lock); {
	case lock.Version > formatVersion:
		return lock, fmt.Errorf("%s has format version %d, expected %d; use a newer kubekiln", GetPath(c), lock.Version, formatVersion)
	case err != nil:
		return lock, fmt.Errorf("%s is corrupt; restore it from version control: %w", GetPath(c), redact.YAMLError(err))
	case lock.Version != formatVersion:
		return lock, fmt.Errorf("%s is corrupt: it has no format version; restore it from version control", GetPath(c))
	}
	lock.hadCredentials = lock.RemoveCredentials()
	return lock, nil
}

// HadCredentials reports whether Read removed credentials or a query from a URL, so that the file must be written again.
func (l File) HadCredentials() bool { return l.hadCredentials }

// Write replaces the lock file of c atomically. The caller must hold the lock on c.Dir.
func (l File) Write(c *cluster.Cluster) error {
	l.Version = formatVersion
	data, err := yaml.Marshal(l)
	if err != nil {
		return fmt.Errorf("encode the lock file: %w", err)
	}
	const header = "# Written by kubekiln. It contains no secret: commit it with the cluster file.\n"
	return atomicfile.Write(GetPath(c), append([]byte(header), data...), 0o644)
}

// ReadPins returns the pins in the lock file, for commands that need no secrets.
func ReadPins(c *cluster.Cluster) (release.Pins, error) {
	lock, err := Read(c)
	return lock.Pins, err
}

// WritePins replaces the pins in the lock file, and returns the file's path.
func WritePins(ctx context.Context, c *cluster.Cluster, pins release.Pins) (string, error) {
	directoryLock, err := filelock.Lock(ctx, c.Dir)
	if err != nil {
		return "", err
	}
	defer directoryLock.Close()
	lock, err := Read(c)
	if err != nil {
		return "", err
	}
	lock.Pins = pins
	return GetPath(c), lock.Write(c)
}
