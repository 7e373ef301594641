package baseos

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

// recipes contains a directory for each Debian root filesystem that a build creates. The directory is copied to
// /recipe in that root, where its build.sh runs and writes its results to /out.
//
//go:embed debian loader
var recipes embed.FS

const suite = "trixie"

// bootstrap is one run of mmdebstrap. Its fields are all the inputs of the result, except the state of the Debian archive.
type bootstrap struct {
	Recipe       string
	RecipeSHA256 string
	Arch         string
	Variant      string
	Packages     []string
	Mirror       string
	// OmitSources is set if Mirror has credentials, which mmdebstrap would leave in the root's sources.list.
	OmitSources bool `json:",omitzero"`

	archive []byte
}

func newBootstrap(recipe, arch, variant, mirror string, packages []string) (*bootstrap, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err := fs.WalkDir(recipes, recipe, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := "recipe" + strings.TrimPrefix(path, recipe)
		if entry.IsDir() {
			return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755})
		}
		data, err := recipes.ReadFile(path)
		if err != nil {
			return err
		}
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		_, err = w.Write(data)
		return err
	})
	if err == nil {
		err = w.Close()
	}
	return &bootstrap{
		Recipe: recipe, RecipeSHA256: fmt.Sprintf("%x", sha256.Sum256(archive.Bytes())),
		Arch: arch, Variant: variant, Packages: packages, Mirror: mirror, OmitSources: redact.URLs(mirror) != mirror, archive: archive.Bytes(),
	}, err
}

// buildRoot creates the root filesystem and copies its /out to dir. It writes the root as a tar archive to target, relative to dir.
func (b *bootstrap) buildRoot(ctx context.Context, dir, target string) error {
	recipe := filepath.Join(dir, "recipe.tar")
	if err := os.WriteFile(recipe, b.archive, 0o644); err != nil {
		return err
	}
	defer os.Remove(recipe)
	hook := "--customize-hook="
	if b.Variant == "extract" {
		hook = "--extract-hook=" // This variant runs no later hook.
	}
	args := []string{
		"--variant=" + b.Variant, "--architectures=" + b.Arch, "--components=main,non-free-firmware",
		"--include=" + strings.Join(b.Packages, ","),
		hook + "tar-in recipe.tar /",
		hook + `chroot "$1" sh /recipe/build.sh ` + b.Arch,
		hook + "sync-out /out .",
		hook + `rm -r "$1/out" "$1/recipe"`,
	}
	if b.OmitSources {
		args = append(args, hook+`rm -f "$1/etc/apt/sources.list" "$1"/etc/apt/sources.list.d/*`)
	}
	args = append(args, suite, target)
	if b.Mirror != "" {
		args = append(args, b.Mirror)
	}
	_, err := runTool(ctx, dir, "mmdebstrap", args, func(cmd *exec.Cmd) {
		// INITRD prevents the kernel package from generating an initrd.
		cmd.Env = append(os.Environ(), "INITRD=No", "LC_ALL=C")
		configureEmulation(cmd, b.Arch)
	})
	if err != nil && b.Arch != runtime.GOARCH {
		return fmt.Errorf("%w\nA base for %s needs Debian's qemu-user-static on this host, "+
			"and before Linux 6.7 also binfmt-support and arch-test", err, b.Arch)
	}
	return err
}
