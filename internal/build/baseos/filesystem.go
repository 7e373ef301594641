package baseos

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/baseos/imagesplit"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// squashfsOptions are tuned for random reads by page faults: small blocks, and the highest zstd level that still reduces
// the size noticeably.
var squashfsOptions = []string{"-noappend", "-quiet", "-no-progress", "-exit-on-error", "-comp", "zstd", "-Xcompression-level", "12", "-b", "128K"}

// createSquashfs creates the squashfs file dir/image from a tar archive, which preserves file owners without root privileges.
func createSquashfs(ctx context.Context, dir string, archive io.Reader, image string) error {
	args := append([]string{"-", image, "-tar", "-root-mode", "755"}, squashfsOptions...)
	_, err := runTool(ctx, dir, "mksquashfs", args, func(cmd *exec.Cmd) {
		// With a tar archive, mksquashfs 4.5 ignores -root-uid and assigns the root directory to the calling user.
		if os.Geteuid() != 0 {
			cmd.Path, cmd.Args = unsharePath, append([]string{unsharePath, "--map-root-user"}, cmd.Args...)
		}
		cmd.Stdin = archive
	})
	return err
}

// createKubernetesImage creates the Kubernetes layer's image in dir.
func createKubernetesImage(ctx context.Context, dir, root string, images []imagesplit.Image) error {
	archive, pipe := io.Pipe()
	defer archive.Close()
	go func() {
		w := tar.NewWriter(pipe)
		err := addWorldReadableFiles(w, os.DirFS(root))
		for _, image := range images {
			err = cmp.Or(err, image.WriteFiles(w, path.Base(config.ImageFilesDir)))
		}
		pipe.CloseWithError(cmp.Or(err, w.Close()))
	}()
	return createSquashfs(ctx, dir, archive, slot.FileKubernetes)
}

// addWorldReadableFiles adds tree to w, owned by root and world-readable regardless of the umask, because unprivileged units
// run these binaries.
func addWorldReadableFiles(w *tar.Writer, tree fs.FS) error {
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755})
		}
		f, err := tree.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		h := &tar.Header{Name: name, Mode: 0o644, Size: info.Size()}
		if info.Mode()&0o100 != 0 {
			h.Mode = 0o755
		}
		if err = w.WriteHeader(h); err == nil {
			_, err = io.Copy(w, f)
		}
		return err
	})
}

var rootHashLine = regexp.MustCompile(`Root hash:\s+([0-9a-f]{64})`)

// appendVerityTree appends a dm-verity tree to the filesystem image dir/name.
func appendVerityTree(ctx context.Context, dir, name string) (slot.Verity, error) {
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return slot.Verity{}, err
	}
	output, err := runTool(ctx, dir, "veritysetup", []string{"format", "--no-superblock", "--salt=-", "--hash=sha256",
		fmt.Sprint("--data-block-size=", slot.VerityBlock), fmt.Sprint("--hash-block-size=", slot.VerityBlock),
		fmt.Sprint("--hash-offset=", info.Size()), name, name})
	if err != nil {
		return slot.Verity{}, err
	}
	match := rootHashLine.FindStringSubmatch(output)
	if match == nil {
		return slot.Verity{}, fmt.Errorf("veritysetup printed no root hash:\n%s", output)
	}
	return slot.Verity{DataBlocks: info.Size() / slot.VerityBlock, RootHash: match[1]}, nil
}
