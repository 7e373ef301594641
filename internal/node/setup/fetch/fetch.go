//go:build linux

// Package fetch installs the binaries and packages that the node config lists on a stock OS.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/client/unpack"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/node/host/configdrive"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	// installRecordsDir records the name and checksum of the download that each binary was installed from.
	installRecordsDir      = config.StateDir + "/programs"
	maxConcurrentDownloads = 4
)

var client = download.Client{Log: func(format string, args ...any) { console.Printf(console.FetchRetrying, format, args...) }}

// Run installs the missing binaries and packages. It retries without a timeout while the network or a mirror is unavailable.
func Run(ctx context.Context, n *config.Node) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return installPackages(ctx, n.Packages) })
	group.Go(func() error { return installBinaries(ctx, "/", n.Downloads, mountSeed) })
	return group.Wait()
}

func mountSeed() (artifacts string, unmount func()) {
	dir, unmount, err := configdrive.Mount(configdrive.SeedLabel)
	if err != nil {
		if !errors.Is(err, os.ErrNotExist) {
			console.Printf(console.FetchSeedFailed, "%v", err)
		}
		return "", func() {}
	}
	return filepath.Join(dir, "artifacts"), unmount
}

// installBinaries calls openSeed only if a binary is missing. openSeed returns the seed's artifacts directory, or "" if there
// is no seed.
func installBinaries(ctx context.Context, root string, downloads []machine.Download, openSeed func() (string, func())) error {
	missing := slices.DeleteFunc(slices.Clone(downloads), func(d machine.Download) bool { return isInstalled(root, d) })
	if len(missing) == 0 {
		return nil
	}
	console.Printf(console.FetchStarted, "fetching %d files", len(missing))
	seed, closeSeed := openSeed()
	defer closeSeed()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentDownloads)
	for _, d := range missing {
		group.Go(func() error { return installDownload(ctx, root, d, seed) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	console.Printf(console.FetchCompleted, "binaries are verified and installed")
	return nil
}

func installDownload(ctx context.Context, root string, d machine.Download, seed string) error {
	if err := removeStaleFiles(root, d); err != nil {
		return err
	}
	err := fmt.Errorf("%s was not found on an attached seed ISO", d.Name)
	seedPath := filepath.Join(seed, d.Name)
	if _, statErr := os.Stat(seedPath); seed != "" && statErr == nil {
		if err = unpack.InstallBinaries(ctx, client, root, d, seedPath); err != nil && d.URL != "" {
			console.Printf(console.FetchSeedFailed, "%v", err)
		}
	}
	if err != nil && d.URL != "" {
		err = unpack.InstallBinaries(ctx, client, root, d, "")
	}
	if err != nil {
		return errors.New(console.Sprintf(console.Stopped, "%v", err))
	}
	return writeInstallRecords(root, d)
}

// removeStaleFiles removes the temporary files of an attempt that a power loss interrupted, and the install records that the
// next installation invalidates.
func removeStaleFiles(root string, d machine.Download) error {
	for _, binary := range d.Binaries {
		stale, err := filepath.Glob(filepath.Join(root, path.Dir(binary.Path), "."+path.Base(binary.Path)+".*.tmp"))
		if err != nil {
			return err
		}
		for _, file := range append(stale, getInstallRecordPath(root, binary)) {
			if err := os.Remove(file); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func getInstallRecordPath(root string, binary machine.Binary) string {
	return filepath.Join(root, installRecordsDir, path.Base(binary.Path))
}

func formatInstallRecord(d machine.Download) string { return d.Name + " " + d.SHA256 + "\n" }

// isInstalled relies on the install records, so that later boots do not need to hash hundreds of megabytes.
func isInstalled(root string, d machine.Download) bool {
	for _, binary := range d.Binaries {
		record, _ := os.ReadFile(getInstallRecordPath(root, binary))
		if _, err := os.Stat(filepath.Join(root, binary.Path)); err != nil || string(record) != formatInstallRecord(d) {
			return false
		}
	}
	return true
}

func writeInstallRecords(root string, d machine.Download) error {
	if err := os.MkdirAll(filepath.Join(root, installRecordsDir), 0o755); err != nil {
		return err
	}
	for _, binary := range d.Binaries {
		if err := atomicfile.Write(getInstallRecordPath(root, binary), []byte(formatInstallRecord(d)), 0o644); err != nil {
			return err
		}
	}
	return nil
}
