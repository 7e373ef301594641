// Package preload imports the container images that are embedded in the kubekiln image into containerd.
package preload

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

const (
	// pinLabel prevents the kubelet from deleting an image under disk pressure.
	pinLabel = "io.cri-containerd.pinned"
	// archiveLabel records the ID of the archive that an image was imported from.
	archiveLabel = "kubekiln.io/archive"
	// importedArchivesFile lists the archives that are unpacked and synced to disk. containerd lists an image before that point.
	importedArchivesFile = config.StateDir + "/imported-images"
	// commandTimeout is long enough to import or copy a large image on a slow machine.
	commandTimeout = 6 * time.Hour
)

// runtimeClient runs ctr.
type runtimeClient struct {
	root   host.Root
	socket string
}

func (c runtimeClient) runCtr(ctx context.Context, args ...string) (string, error) {
	ctr := c.root.Path(path.Join(config.BinDir, "ctr"))
	return command.Run(ctx, commandTimeout, append([]string{ctr, "--address", c.socket, "--namespace", "k8s.io"}, args...))
}

// Run imports the archives that are missing from containerd, and unpins the images of archives that an upgrade has removed. It
// returns the number of imported archives.
func Run(ctx context.Context, root host.Root, socket string) (imported int, err error) {
	ctr := runtimeClient{root, socket}
	archives, err := os.ReadDir(root.Path(config.ImagesDir))
	if err != nil {
		return 0, fmt.Errorf("list the preloaded images: %w", err)
	}
	importedIDs, err := root.Read(importedArchivesFile)
	if err != nil {
		return 0, err
	}
	var listing string
	if importedIDs != "" {
		if listing, err = ctr.runCtr(ctx, "images", "list"); err != nil {
			return 0, err
		}
	}

	var imports errgroup.Group
	imports.SetLimit(runtime.NumCPU() + 1)
	ids := make([]string, len(archives))
	for i, entry := range archives {
		archive := root.Path(path.Join(config.ImagesDir, entry.Name()))
		if ids[i], err = computeArchiveID(archive); err != nil {
			return 0, errors.Join(fmt.Errorf("read %s: %w", archive, err), imports.Wait())
		}
		label := archiveLabel + "=" + ids[i]
		if strings.Contains(importedIDs, ids[i]) && strings.Contains(listing, label) {
			continue
		}
		if imported++; imported == 1 {
			imports.Go(func() error { return ctr.recordSnapshotDirectory(ctx) })
		}
		imports.Go(func() error {
			// Only --local honours --sync-fs, without which a power loss leaves empty files in a layer.
			_, err := ctr.runCtr(ctx, "images", "import", "--local", "--sync-fs", "--label", pinLabel+"=pinned", "--label", label, archive)
			return err
		})
	}
	if err := errors.Join(imports.Wait(), linkStubs(root)); err != nil {
		return 0, err
	}
	if imported > 0 && importedIDs != "" {
		if listing, err = ctr.runCtr(ctx, "images", "list"); err != nil {
			return 0, err
		}
	}
	if err := ctr.releaseStaleImages(ctx, listing, ids); err != nil {
		return 0, err
	}
	return imported, root.WriteText(importedArchivesFile, strings.Join(ids, "\n")+"\n")
}

func (c runtimeClient) recordSnapshotDirectory(ctx context.Context) error {
	details, err := c.runCtr(ctx, "plugins", "list", "--detailed", "id==overlayfs")
	if err != nil {
		return err
	}
	dir := regexp.MustCompile(`(?m)\sroot\s+(/.*\S)`).FindStringSubmatch(details)
	if dir == nil {
		return fmt.Errorf("containerd's overlayfs snapshotter reports no root directory: %s", details)
	}
	return c.root.WriteText(snapshotsFile, dir[1]+"/snapshots\n")
}

// releaseStaleImages unpins the images whose archive ID is not in currentIDs. It deletes the images whose files were removed with their
// slot, for example after a failed trial boot.
func (c runtimeClient) releaseStaleImages(ctx context.Context, listing string, currentIDs []string) error {
	_, dangling, err := listLinkedLayers(c.root)
	var removedIDs []string
	for _, layer := range dangling {
		target, _ := os.Readlink(layer)
		removedIDs = append(removedIDs, filepath.Base(target))
	}
	for _, row := range regexp.MustCompile(`(?m)^(\S+) .*`+archiveLabel+`=(\w+)`).FindAllStringSubmatch(listing, -1) {
		switch image, id := row[1], row[2]; {
		case err != nil:
		case slices.Contains(removedIDs, id):
			_, err = c.runCtr(ctx, "images", "delete", image)
		case !slices.Contains(currentIDs, id):
			_, err = c.runCtr(ctx, "images", "label", image, pinLabel+"=", archiveLabel+"=")
		}
	}
	return err
}

// computeArchiveID hashes an archive's index files, which reference all its other content by digest.
func computeArchiveID(archive string) (string, error) {
	if id, isStub := strings.CutPrefix(filepath.Base(archive), config.StubPrefix); isStub {
		return id, nil
	}
	f, err := os.Open(archive)
	if err != nil {
		return "", err
	}
	defer f.Close()
	digest := sha256.New()
	for members := tar.NewReader(f); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Sprintf("%.16x", digest.Sum(nil)), nil
		} else if err != nil {
			return "", err
		}
		if name := path.Clean(header.Name); name == "index.json" || name == "manifest.json" {
			if _, err := io.Copy(digest, members); err != nil {
				return "", err
			}
		}
	}
}
