package install

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// testCluster is the spec of a worker w1 with install.wipe, and a config with its cluster's CA certificate.
type testCluster struct {
	spec   slot.Spec
	config []byte
}

func newTestCluster() testCluster {
	c := testutil.Must(cluster.Parse("cluster.yaml",
		[]byte("{name: demo, kubernetes: 1.37.2, nodes: [{name: cp1, role: control-plane, address: 192.0.2.11/24}]}")))
	secrets := testutil.Must(pki.NewSecrets(c, time.Now()))
	spec := newWorkerSpec("w1", cluster.Install{Wipe: true})
	spec.ClusterID, spec.CAFingerprint, spec.MACs = secrets.ClusterID(), secrets.Fingerprint(), []cluster.MAC{machineMAC}
	ca := machine.File{Path: "/etc/kubernetes/pki/ca.crt", Content: secrets.CA(pki.ClusterCA).Cert, Mode: 0o644}
	return testCluster{spec, testutil.Must(ignition.Render(&machine.Machine{Files: []machine.File{ca}}))}
}

// nodeDisk is a file that contains an installed node with a formatted data partition.
type nodeDisk struct {
	blockdev.Disk
	t       *testing.T
	table   *layout.Table
	archive slot.Archive
}

// createDisk installs the cluster's w1. A non-empty specJSON replaces the slot's spec.
func (c testCluster) createDisk(t *testing.T, specJSON string) nodeDisk {
	archive := testutil.Must(imagetest.NewImage(t, c.spec, c.config).BuildArchive())
	if specJSON != "" {
		archive = archive.With(slot.FileSpec, extent.FromBytes([]byte(specJSON))).With(slot.FileConfig, extent.FromBytes(c.config))
	}
	d := nodeDisk{Disk: blockdev.Disk{Path: filepath.Join(t.TempDir(), "system"), Serial: "SYSTEM", Size: 5 << 30, SectorSize: 512}, t: t}
	table, content, err := layout.BuildDisk(archive, layout.Geometry{Size: d.Size, SectorSize: 512, Seed: uuid.New()})
	if err == nil {
		err = content.WriteFile(t.Context(), d.Path, 0o600)
	}
	testutil.NoError(t, err)
	d.table, d.archive = table, readInstalledArchive(t, d.Disk)
	// The magic number and the label of an ext4 superblock.
	d.writeAt(d.getStart(layout.PartData)+1080, []byte{0x53, 0xef})
	d.writeAt(d.getStart(layout.PartData)+1144, []byte(layout.PartData))
	return d
}

func (d nodeDisk) getStart(partition string) int64 { return d.table.FindPartition(partition).Start }

func (d nodeDisk) getOffset(member string) int64 {
	return d.archive.Get(member).Extents[0].SourceOffset
}

func (d nodeDisk) writeAt(offset int64, data []byte) {
	device := testutil.Must(d.Open(os.O_RDWR))
	defer device.Close()
	testutil.Must(device.WriteAt(data, offset))
}

func (d nodeDisk) zeroRange(offset, length int64) { d.writeAt(offset, make([]byte, length)) }

// runInstaller returns the paths of the disks that in wrote to, and its error.
func runInstaller(t *testing.T, in Installer) (writtenPaths []string, err error) {
	disks, epoch := testutil.Must(in.Disks()), time.Unix(1, 0)
	for _, disk := range disks {
		testutil.NoError(t, os.Chtimes(disk.Path, epoch, epoch))
	}
	_, err = in.Run(t.Context())
	for _, disk := range disks {
		if !testutil.Must(os.Stat(disk.Path)).ModTime().Equal(epoch) {
			writtenPaths = append(writtenPaths, disk.Path)
		}
	}
	return writtenPaths, err
}

const (
	outcomeStarted  = "started"
	outcomeRejected = "rejected"
	outcomeErased   = "erased"
)

func expectOutcome(t *testing.T, in Installer, expected string) {
	t.Helper()
	writtenPaths, err := runInstaller(t, in)
	outcome := outcomeStarted
	switch {
	case len(writtenPaths) > 0:
		outcome = outcomeErased
	case err != nil:
		outcome = outcomeRejected
	}
	if outcome != expected || outcome == outcomeErased && err != nil {
		t.Fatalf("outcome %s (error: %v), expected %s", outcome, err, expected)
	}
}

var corruptions = map[string]func(nodeDisk){
	"slot header":      func(d nodeDisk) { d.writeAt(d.getStart(layout.PartSlotA), []byte("garbage")) },
	"zeroed slot":      func(d nodeDisk) { d.zeroRange(d.getStart(layout.PartSlotA), layout.MiB) },
	"spec syntax":      func(d nodeDisk) { d.writeAt(d.getOffset(slot.FileSpec), []byte("?")) },
	"spec version":     func(d nodeDisk) { d.writeAt(d.getOffset(slot.FileSpec), []byte(`{"version":2`)) },
	"grubenv":          func(d nodeDisk) { d.zeroRange(d.getStart(layout.PartESP), 8192) },
	"GPT headers":      func(d nodeDisk) { d.zeroRange(512, 512); d.zeroRange(d.Size-512, 512) },
	"zeroed disk ends": func(d nodeDisk) { d.zeroRange(0, layout.MiB); d.zeroRange(d.Size-layout.MiB, layout.MiB) },
	"GPT and slot": func(d nodeDisk) {
		d.writeAt(0, bytes.Repeat([]byte("x"), 32<<10))
		d.zeroRange(d.Size-layout.MiB, layout.MiB)
		d.zeroRange(d.getStart(layout.PartSlotA), layout.MiB)
	},
	"GPT and superblock": func(d nodeDisk) {
		d.zeroRange(512, 32<<10)
		d.zeroRange(d.Size-layout.MiB, layout.MiB)
		d.zeroRange(d.getStart(layout.PartData), 4096)
	},
	"GPT headers, slot and superblock": func(d nodeDisk) {
		d.zeroRange(512, 512)
		d.zeroRange(d.Size-512, 512)
		d.zeroRange(d.getStart(layout.PartSlotA), layout.MiB)
		d.zeroRange(d.getStart(layout.PartData), 4096)
	},
	"missing data partition entry": func(d nodeDisk) {
		d.table.Partitions = d.table.Partitions[:4]
		head, _ := d.table.Encode()
		d.writeAt(0, testutil.Must(head.ReadAll()))
	},
	"cluster ID digit": func(d nodeDisk) {
		const key = `"clusterID":"`
		spec := testutil.Must(d.archive.ReadMember(slot.FileSpec))
		d.writeAt(d.getOffset(slot.FileSpec)+int64(bytes.Index(spec, []byte(key))+len(key)), []byte("x"))
	},
}

func TestOnlyReinstallErasesUnidentifiedDisk(t *testing.T) {
	c := newTestCluster()
	for name, corrupt := range corruptions {
		t.Run(name, func(t *testing.T) {
			disk := c.createDisk(t, "")
			corrupt(disk)
			expectOutcome(t, newInstaller(t, c.spec, "new", disk.Disk), outcomeRejected)

			spec := c.spec
			spec.Install.Wipe, spec.Reinstall = false, true
			expectOutcome(t, newInstaller(t, spec, "new", disk.Disk), outcomeErased)
			expectOutcome(t, newInstaller(t, c.spec, "new", disk.Disk), outcomeStarted)
		})
	}
}

func TestRandomCorruptionNeverCausesWrite(t *testing.T) {
	c := newTestCluster()
	rapid.Check(t, func(r *rapid.T) {
		disk := c.createDisk(t, "")
		offsets := []int64{0, 512, 1024, disk.Size - 17<<10, disk.Size - 1024, disk.getStart(layout.PartESP) + 4096,
			disk.getStart(layout.PartSlotA), disk.getOffset(slot.FileSpec), disk.getOffset(slot.FileConfig)}
		for _, offset := range rapid.SliceOfN(rapid.SampledFrom(offsets), 1, 6).Draw(r, "offsets") {
			disk.writeAt(offset+rapid.Int64Range(0, 300).Draw(r, "delta"), rapid.SliceOfN(rapid.Byte(), 1, 8).Draw(r, "bytes"))
		}
		if writtenPaths, err := runInstaller(t, newInstaller(t, c.spec, "new", disk.Disk)); len(writtenPaths) > 0 {
			r.Fatalf("the installer wrote to the disk (error: %v)", err)
		}
	})
}

func TestDiskIdentification(t *testing.T) {
	// A spec as written before clusters had IDs.
	const specWithoutID = `{"version":1,"cluster":"demo","role":"worker","name":"w1","macs":["` + machineMAC + `"],"kernelArgs":[],"platform":"metal"}`
	c, other := newTestCluster(), newTestCluster()
	for _, test := range []struct {
		name                        string
		edit                        func(*slot.Spec)
		expected, expectedWithoutID string
	}{
		{"unchanged", func(*slot.Spec) {}, outcomeStarted, outcomeStarted},
		{"renamed cluster", func(s *slot.Spec) { s.Cluster = "renamed" }, outcomeStarted, outcomeStarted},
		{"renamed cluster and node", func(s *slot.Spec) { s.Cluster, s.Name = "renamed", "w9" }, outcomeStarted, outcomeStarted},
		{"renamed node without a MAC", func(s *slot.Spec) { s.Name, s.MACs = "w9", nil }, outcomeRejected, outcomeRejected},
		{"renamed role", func(s *slot.Spec) { s.Name, s.MACs, s.Role = "", nil, "renamed" }, outcomeRejected, outcomeRejected},
		{"rotated CA", func(s *slot.Spec) { s.Cluster, s.CAFingerprint = "renamed", other.spec.CAFingerprint }, outcomeStarted, outcomeRejected},
		{"other cluster with the same name", func(s *slot.Spec) { *s = other.spec }, outcomeRejected, outcomeRejected},
		{"other cluster", func(s *slot.Spec) { *s = other.spec; s.Cluster = "other" }, outcomeErased, outcomeRejected},
		{"other cluster with the same CA", func(s *slot.Spec) { s.Cluster, s.ClusterID = "other", other.spec.ClusterID }, outcomeRejected, outcomeStarted},
		{"other cluster without wipe", func(s *slot.Spec) { *s = other.spec; s.Cluster, s.Install.Wipe = "other", false }, outcomeRejected, outcomeRejected},
	} {
		for specJSON, expected := range map[string]string{"": test.expected, specWithoutID: test.expectedWithoutID} {
			t.Run(fmt.Sprintf("%s/ID on disk=%t", test.name, specJSON == ""), func(t *testing.T) {
				spec := c.spec
				test.edit(&spec)
				expectOutcome(t, newInstaller(t, spec, "new", c.createDisk(t, specJSON).Disk), expected)
			})
		}
	}
}

// truncateDisk makes reads beyond size fail, as a failing drive's do.
func truncateDisk(t *testing.T, disk blockdev.Disk, size int64) {
	testutil.NoError(t, os.Truncate(disk.Path, size))
}

func TestReadErrorIsReported(t *testing.T) {
	c := newTestCluster()
	for _, size := range []int64{0, 3 * layout.MiB, 4 << 30} {
		disk := c.createDisk(t, "")
		truncateDisk(t, disk.Disk, size)
		writtenPaths, err := runInstaller(t, newInstaller(t, c.spec, "new", disk.Disk))
		if len(writtenPaths) > 0 || err == nil || !strings.Contains(err.Error(), "unexpected EOF") {
			t.Errorf("with %d readable bytes: wrote to %q, error %v", size, writtenPaths, err)
		}
	}
}

func TestFailedSystemDiskDoesNotRedirectInstall(t *testing.T) {
	c := newTestCluster()
	for name, test := range map[string]struct {
		fail   func(*nodeDisk)
		target string
	}{
		"read-only":  {func(d *nodeDisk) { d.ReadOnly = true }, "used"},
		"corrupt":    {func(d *nodeDisk) { corruptions["slot header"](*d) }, "blank"},
		"unreadable": {func(d *nodeDisk) { truncateDisk(t, d.Disk, 0) }, "blank"},
	} {
		t.Run(name, func(t *testing.T) {
			system, target, spec := c.createDisk(t, ""), newDisk(t, "B", test.target), c.spec
			test.fail(&system)
			spec.Install.Disk.Path = target.Path
			expectOutcome(t, newInstaller(t, spec, "new", system.Disk, target), outcomeRejected)

			spec.Install.Disk = cluster.DiskMatch{Serial: "B"}
			writtenPaths, err := runInstaller(t, newInstaller(t, spec, "new", system.Disk, target))
			if err != nil || len(writtenPaths) != 1 || writtenPaths[0] != target.Path {
				t.Errorf("with the replacement's serial: wrote to %q, error %v", writtenPaths, err)
			}
		})
	}
}

func TestDataDiskIsNotErasedWhenSystemDiskIsAbsent(t *testing.T) {
	spec := newTestCluster().spec
	spec.DataDisks = []cluster.DiskMatch{{Model: "SSD*"}}
	for _, spec.Reinstall = range []bool{false, true} {
		expectOutcome(t, newInstaller(t, spec, "new", newDisk(t, "DATA", "used")), outcomeRejected)
	}
	spec.Install.Disk.Serial = "DATA"
	expectOutcome(t, newInstaller(t, spec, "new", newDisk(t, "DATA", "used")), outcomeErased)
}

func TestReinstallRunsOncePerInstallID(t *testing.T) {
	c := newTestCluster()
	disk, spec := c.createDisk(t, ""), c.spec
	for range 2 {
		spec.Reinstall, spec.InstallID = true, uuid.New()
		expectOutcome(t, newInstaller(t, spec, "new", disk.Disk), outcomeErased)
		expectOutcome(t, newInstaller(t, spec, "new", disk.Disk), outcomeStarted)
	}

	// An upgrade rewrites the slot, and with it the spec.
	upgraded := testutil.Must(testutil.Must(imagetest.NewImage(t, c.spec, c.config).BuildArchive()).Encode())
	disk.writeAt(disk.getStart(layout.PartSlotA), testutil.Must(upgraded.ReadAll()))
	expectOutcome(t, newInstaller(t, spec, "new", disk.Disk), outcomeStarted)

	corruptions["slot header"](disk)
	expectOutcome(t, newInstaller(t, spec, "new", disk.Disk), outcomeRejected)
}

func TestRepeatedKernelArgumentReinstallsOnce(t *testing.T) {
	c := newTestCluster()
	disk := c.createDisk(t, "")
	for _, boot := range []struct {
		netboot         bool
		value, expected string
	}{
		{true, "", outcomeErased}, {true, "", outcomeStarted}, {true, "2", outcomeErased}, {true, "2", outcomeStarted},
		// The ISO's menu.
		{false, "", outcomeErased}, {false, "", outcomeErased},
	} {
		in := newInstaller(t, c.spec, "new", disk.Disk)
		in.Reinstall, in.ReinstallValue, in.Netboot = true, boot.value, boot.netboot
		expectOutcome(t, in, boot.expected)
	}

	c.spec.KernelArgs = []string{slot.ArgReinstall}
	in := newInstaller(t, c.spec, "new", disk.Disk)
	in.Archive, in.Reinstall = testutil.Must(in.Archive.ForMachine(c.spec, []byte("new"))), true
	expectOutcome(t, in, outcomeErased)
	expectOutcome(t, in, outcomeStarted)
}

func TestReinstallClearsOldSuperblock(t *testing.T) {
	c := newTestCluster()
	disk := c.createDisk(t, "")
	in := newInstaller(t, c.spec, "new", disk.Disk)
	in.Reinstall = true
	expectOutcome(t, in, outcomeErased)

	// This is the disk as a power failure before the last writes leaves it.
	corruptions["zeroed disk ends"](disk)
	c.spec.Install.Wipe = false
	expectOutcome(t, newInstaller(t, c.spec, "new", disk.Disk), outcomeErased)
}
