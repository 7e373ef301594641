package inspect

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/images/qcow2"
	"github.com/kubekiln/kubekiln/images/seed"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func TestDescribePathReadsEveryImageFormat(t *testing.T) {
	m := &machine.Machine{Hostname: "cp1", Files: []machine.File{{Path: "/etc/motd", Content: []byte("hello\n"), Mode: 0o644}}}
	img := imagetest.NewImage(t, slot.Spec{Cluster: "demo"}, testutil.Must(ignition.Render(m)))
	netboot, disk := testutil.Must(pxe.BuildFiles(img)), testutil.Must(img.BuildDisk())
	for _, test := range []struct {
		format, path string
		files        map[string]extent.Map
	}{
		{"raw", "disk.raw", map[string]extent.Map{"disk.raw": disk}},
		{"qcow2", "disk.qcow2", map[string]extent.Map{"disk.qcow2": qcow2.Encode(disk)}},
		{"iso", "boot.iso", map[string]extent.Map{"boot.iso": testutil.Must(img.BuildISO())}},
		{"pxe", "pxe", map[string]extent.Map{"pxe/" + pxe.OS: netboot[pxe.OS], "pxe/" + pxe.Node: netboot[pxe.Node]}},
		{"seed", "seed.iso", map[string]extent.Map{"seed.iso": testutil.Must(seed.BuildISO(testutil.Must(cloudinit.Render(m)), nil))}},
	} {
		t.Run(test.format, func(t *testing.T) {
			dir := t.TempDir()
			testutil.NoError(t, os.Mkdir(filepath.Join(dir, "pxe"), 0o700))
			for name, content := range test.files {
				testutil.NoError(t, content.WriteFile(t.Context(), filepath.Join(dir, name), 0o600))
			}
			r := testutil.Must(DescribePath(t.Context(), filepath.Join(dir, test.path)))
			if r.Format != test.format || !slices.ContainsFunc(r.Files, func(f File) bool { return f.Path == "/etc/motd" }) {
				t.Errorf("got %+v, expected format %s and the file /etc/motd", r, test.format)
			}
			if test.format != "seed" && (r.Cluster != "demo" || r.Kubernetes != "1.37.2" || r.Details["Debian"] != "systemd 257") {
				t.Errorf("got %+v, expected cluster demo, Kubernetes 1.37.2 and systemd 257", r)
			}

			for name := range test.files {
				testutil.NoError(t, os.Truncate(filepath.Join(dir, name), 1000))
			}
			if r, err := DescribePath(t.Context(), filepath.Join(dir, test.path)); err == nil {
				t.Errorf("got %+v for a truncated image, expected an error", r)
			}
		})
	}
}
