// Package unpack installs the binaries of a download, which is either one binary or a tar.gz archive.
package unpack

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/machine"
)

// InstallBinaries writes the binaries of d to their paths under root. It reads the file local, or d.URL if local is empty.
// Nothing is unpacked or installed before its hash is verified.
func InstallBinaries(ctx context.Context, client download.Client, root string, d machine.Download, local string) error {
	var err error
	if d.SHA256, err = client.ResolveChecksum(ctx, d); err != nil {
		return err
	}
	staged, err := createExecutable(filepath.Join(root, d.Binaries[0].Path))
	if err != nil {
		return err
	}
	defer staged.Discard()
	if local != "" {
		err = download.CopyVerified(staged, local, d.SHA256)
	} else {
		_, err = client.FetchToFile(ctx, staged, d)
	}
	if err != nil {
		return err
	}
	if d.Binaries[0].Member == "" {
		return staged.Commit()
	}
	if err := extractBinaries(io.NewSectionReader(staged, 0, download.MaxFileSize), root, d.Binaries); err != nil {
		return fmt.Errorf("unpack %s: %w", d.Name, err)
	}
	return nil
}

// extractBinaries extracts binaries from a tar.gz archive. No path in the archive determines a destination path.
func extractBinaries(archive io.Reader, root string, binaries []machine.Binary) error {
	decompressed, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	members, missing := tar.NewReader(decompressed), slices.Clone(binaries)
	for len(missing) > 0 {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("the archive has no member %s", missing[0].Member)
		} else if err != nil {
			return err
		}
		i := slices.IndexFunc(missing, func(b machine.Binary) bool { return b.Member == path.Clean(header.Name) })
		if i < 0 || header.Typeflag != tar.TypeReg {
			continue
		}
		if err := writeBinary(filepath.Join(root, missing[i].Path), members); err != nil {
			return err
		}
		missing = slices.Delete(missing, i, i+1)
	}
	return nil
}

func writeBinary(file string, content io.Reader) error {
	f, err := createExecutable(file)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	return f.Commit()
}

func createExecutable(file string) (*atomicfile.File, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return nil, err
	}
	return atomicfile.Create(file, 0o755)
}
