//go:build lab && linux

package preload

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/kubekiln/kubekiln/internal/build/baseos/imagesplit"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestRun(t *testing.T) {
	root := host.Root(t.TempDir())
	for file, dir := range map[string]string{"ctr": config.BinDir, "pause.tar": config.ImagesDir, "busybox.tar": config.ImagesDir} {
		testutil.NoError(t, os.MkdirAll(root.Path(dir), 0o755))
		testutil.NoError(t, os.Symlink(filepath.Join(binaries.Dir(t), file), root.Path(dir+"/"+file)))
	}
	socket := root.Path("containerd.sock")
	testutil.NoError(t, root.WriteText("config.toml", `version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]`))
	daemon := exec.Command(filepath.Join(binaries.Dir(t), "containerd"), "--config", root.Path("config.toml"),
		"--root", root.Path("root"), "--state", root.Path("state"), "--address", socket)
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	testutil.NoError(t, daemon.Start())
	t.Cleanup(func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
	})
	testutil.NoError(t, await.Until(t.Context(), "containerd", func() error {
		_, err := os.Stat(socket)
		return err
	}))
	ctr := func(args ...string) string {
		return binaries.Run(t, root.Path(config.BinDir+"/ctr"), append([]string{"-a", socket, "-n", "k8s.io", "images"}, args...)...)
	}
	const busybox = "registry.test/busybox:lab"
	assertRunResult := func(stage string, imports, pinned int) {
		t.Helper()
		actual, err := Run(t.Context(), root, socket)
		testutil.NoError(t, err)
		if list := ctr("list", "-q", `labels."`+pinLabel+`"==pinned`); actual != imports || len(strings.Fields(list)) != pinned {
			t.Fatalf("%s: got %d imports, expected %d with %d pinned images; pinned:\n%s", stage, actual, imports, pinned, list)
		}
		if unpacked := ctr("check", "-q"); !strings.Contains(unpacked, busybox) {
			t.Fatalf("%s: got unpacked images %s, expected %s among them", stage, unpacked, busybox)
		}
	}

	assertRunResult("at the first boot", 2, 2)
	assertRunResult("at the second boot", 0, 2)
	ctr("delete", "--sync", busybox)
	assertRunResult("after an image was deleted", 1, 2)
	testutil.NoError(t, os.Remove(root.Path(importedArchivesFile)))
	assertRunResult("after a power loss during the import", 2, 2)
	testutil.NoError(t, os.Remove(root.Path(config.ImagesDir+"/busybox.tar")))
	assertRunResult("after an upgrade removed an image", 0, 1)

	// addStub installs a stub and its files as a base does. The returned function removes both, as replacing the slot would.
	addStub := func(reference string) (removeStub func()) {
		image, err := imagesplit.Open(filepath.Join(binaries.Dir(t), "busybox.tar"), reference)
		testutil.NoError(t, err)
		stub := root.Path(config.ImagesDir + "/" + image.StubName())
		tag, err := name.NewTag(reference)
		testutil.NoError(t, err)
		var files bytes.Buffer
		w := tar.NewWriter(&files)
		testutil.NoError(t, errors.Join(image.WriteStub(stub, tag), image.WriteFiles(w, config.ImageFilesDir[1:]), w.Close()))
		unpack := exec.Command("tar", "-xC", string(root))
		unpack.Stdin = &files
		testutil.NoError(t, unpack.Run())
		return func() {
			testutil.NoError(t, errors.Join(os.Remove(stub), os.RemoveAll(root.Path(config.ImageFilesDir+"/"+image.ID))))
		}
	}
	assertImageRuns := func(stage, reference string) {
		t.Helper()
		out, err := exec.Command("nsenter", "--mount", "--target", strconv.Itoa(daemon.Process.Pid), "sh", "-ec",
			`"$1" -a "$2" -n k8s.io images mount --rw "$3" "$4" >/dev/null; chroot "$4" /bin/echo runs`,
			"sh", root.Path(config.BinDir+"/ctr"), socket, reference, t.TempDir()).CombinedOutput()
		if !strings.HasSuffix(string(out), "runs\n") {
			t.Fatalf("%s: failed to run a command in %s: %v: %s", stage, reference, err, out)
		}
	}
	const copiedImage, danglingImage = "registry.test/kept:1", "registry.test/lost:1"
	removeStub := addStub(copiedImage)
	assertRunResult("with a stub", 1, 2)
	assertImageRuns("from the OS image", copiedImage)
	testutil.NoError(t, CopyLinkedLayers(t.Context(), root))
	removeStub()
	removeStub = addStub(danglingImage)
	assertRunResult("during the trial boot", 1, 2)
	removeStub()
	assertRunResult("after the rollback", 0, 1)
	assertImageRuns("from the copy", copiedImage)
	if images := ctr("list", "-q"); strings.Contains(images, danglingImage) {
		t.Errorf("an image without files was not deleted:\n%s", images)
	}
}
