package install

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const machineMAC = "52:54:00:00:00:01"

func init() { log.SetOutput(io.Discard) }

func newWorkerSpec(name string, install cluster.Install) slot.Spec {
	return slot.Spec{Cluster: "demo", Role: "worker", Placement: slot.Placement{Name: name, Install: install}}
}

func newInstaller(t *testing.T, spec slot.Spec, config string, disks ...blockdev.Disk) Installer {
	return Installer{
		Archive: testutil.Must(imagetest.NewImage(t, spec, []byte(config)).BuildArchive()),
		MACs:    func() ([]cluster.MAC, error) { return []cluster.MAC{machineMAC}, nil },
		Disks:   func() ([]blockdev.Disk, error) { return disks, nil },
		Connect: func([]byte) error { return nil },
	}
}

// newDisk creates a file as a fake disk. state is "blank", "used", "used at its end", "removable" (also blank),
// "small", or the name of the node that is installed on it.
func newDisk(t *testing.T, serial, state string) blockdev.Disk {
	disk := blockdev.Disk{Path: filepath.Join(t.TempDir(), serial), Serial: serial, Model: "SSD 1", Size: 5 << 30, SectorSize: 512}
	disk.Removable = state == "removable"
	content := extent.Map{Size: disk.Size}
	switch state {
	case "blank", "removable":
	case "small":
		disk.Size = 1 << 30
	case "used":
		content.InsertAt(70_000, extent.FromBytes([]byte("data")))
	case "used at its end":
		content.InsertAt(disk.Size-4, extent.FromBytes([]byte("data")))
	default:
		content = testutil.Must(imagetest.NewImage(t, newWorkerSpec(state, cluster.Install{}), []byte("old")).BuildDisk()).Padded(disk.Size)
	}
	testutil.NoError(t, content.WriteFile(t.Context(), disk.Path, 0o600))
	return disk
}

// readInstalledArchive returns the archive that a disk would boot, or nil.
func readInstalledArchive(t *testing.T, disk blockdev.Disk) slot.Archive {
	device := testutil.Must(disk.Open(os.O_RDONLY))
	t.Cleanup(func() { device.Close() })
	table, err := layout.ReadTable(device.Content)
	if err != nil {
		return nil
	}
	return testutil.Must(table.ReadActiveSlot(device.Content))
}

func readInstalledConfig(t *testing.T, disk blockdev.Disk) string {
	return string(testutil.Must(readInstalledArchive(t, disk).ReadMember(slot.FileConfig)))
}

func TestDiskRules(t *testing.T) {
	for _, test := range []struct {
		name            string
		disks           []string
		match           cluster.DiskMatch
		wipe, reinstall bool
		// Either the disk at target contains config afterwards, or the installer fails with expectedError.
		target                int
		config, expectedError string
	}{
		{name: "the only disk", disks: []string{"blank"}, config: "new"},
		{name: "a removable disk is ignored", disks: []string{"removable", "blank"}, target: 1, config: "new"},
		{name: "a removable disk by serial", disks: []string{"removable", "blank"}, match: cluster.DiskMatch{Serial: "A"}, config: "new"},
		{name: "no disk", expectedError: "no disk to write to"},
		{name: "a small disk", disks: []string{"small"}, expectedError: "has 1024 MiB, and the node needs 4096"},
		{name: "two blank disks", disks: []string{"blank", "blank"}, expectedError: `serial "B"`},
		{name: "an ambiguous model", disks: []string{"used", "blank"}, match: cluster.DiskMatch{Model: "SSD*"}, wipe: true, expectedError: "2 disks match"},
		{name: "a used disk", disks: []string{"used"}, expectedError: "contains other data"},
		{name: "a disk used at its end", disks: []string{"used at its end"}, expectedError: "contains other data"},
		{name: "another node's disk", disks: []string{"w2"}, expectedError: "contains the node w2 of the cluster demo"},
		{name: "wipe of the only disk", disks: []string{"used"}, wipe: true, config: "new"},
		{
			name: "wipe by path", disks: []string{"used", "used"}, match: cluster.DiskMatch{Path: "first"}, wipe: true,
			expectedError: "needs a serial, model or size",
		},
		{name: "a blank disk by path", disks: []string{"blank", "used"}, match: cluster.DiskMatch{Path: "first"}, config: "new"},
		{name: "wipe by serial", disks: []string{"used", "used"}, match: cluster.DiskMatch{Serial: "B"}, wipe: true, target: 1, config: "new"},
		{name: "wipe is not reinstall", disks: []string{"w2"}, wipe: true, expectedError: "contains the node w2"},
		{name: "wipe and reinstall", disks: []string{"w2"}, wipe: true, reinstall: true, config: "new"},
		{name: "installed, despite wipe", disks: []string{"w1"}, wipe: true, config: "old"},
		{name: "installed under another path", disks: []string{"blank", "w1"}, match: cluster.DiskMatch{Path: "first"}, target: 1, config: "old"},
		{name: "reinstall", disks: []string{"w1"}, reinstall: true, config: "new"},
		{name: "reinstall is not wipe", disks: []string{"w2"}, reinstall: true, expectedError: "contains the node w2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			var disks []blockdev.Disk
			var before []os.FileInfo
			for i, state := range test.disks {
				disks = append(disks, newDisk(t, string(rune('A'+i)), state))
				_ = os.Chtimes(disks[i].Path, time.Unix(1, 0), time.Unix(1, 0))
				before = append(before, testutil.Must(os.Stat(disks[i].Path)))
			}
			if test.match.Path != "" {
				test.match.Path = disks[0].Path
			}
			in := newInstaller(t, newWorkerSpec("w1", cluster.Install{Disk: test.match, Wipe: test.wipe}), "new", disks...)
			in.Reinstall = test.reinstall
			result, err := in.Run(t.Context())
			if test.expectedError != "" && (err == nil || !strings.Contains(err.Error(), test.expectedError)) {
				t.Fatalf("got %v, expected %q", err, test.expectedError)
			}
			if test.expectedError == "" && (err != nil || result.Disk != disks[test.target] || readInstalledConfig(t, result.Disk) != test.config) {
				t.Fatalf("got %+v, %v", result, err)
			}
			for i, disk := range disks {
				if written := !testutil.Must(os.Stat(disk.Path)).ModTime().Equal(before[i].ModTime()); written != (i == test.target && test.config == "new") {
					t.Errorf("disk %d written: %t", i, written)
				}
			}
		})
	}
}

func TestRoleInstallerSelectsMemberByMAC(t *testing.T) {
	spec := slot.Spec{Cluster: "demo", Role: "control-plane", Members: []slot.Placement{{Name: "cp1", MACs: []cluster.MAC{"52:54:00:00:00:09"}}}}
	disks := []blockdev.Disk{newDisk(t, "A", "blank"), newDisk(t, "B", "blank")}
	if _, err := newInstaller(t, spec, "new", disks...).Run(t.Context()); !errors.Is(err, errNoMatchingMember) || !strings.Contains(err.Error(), machineMAC) {
		t.Fatalf("got %v, expected errNoMatchingMember with the MAC %s", err, machineMAC)
	}
	spec.Members = append(spec.Members, slot.Placement{
		Name: "cp2", MACs: []cluster.MAC{machineMAC}, Install: cluster.Install{Disk: cluster.DiskMatch{Serial: "B"}},
	})
	testutil.Must(newInstaller(t, spec, "new", disks...).Run(t.Context()))
	if actual := testutil.Must(readInstalledArchive(t, disks[1]).ReadSpec()); actual.Name != "cp2" {
		t.Errorf("the disk belongs to %+v", actual)
	}
}

func TestRoleWithMemberWithoutMACInstallsUnnamed(t *testing.T) {
	spec := slot.Spec{Cluster: "demo", Role: "control-plane", Members: []slot.Placement{{Name: "cp1", MACs: []cluster.MAC{"52:54:00:00:00:09"}}, {Name: "cp2"}}}
	disk := newDisk(t, "A", "blank")
	testutil.Must(newInstaller(t, spec, "new", disk).Run(t.Context()))
	if actual := testutil.Must(readInstalledArchive(t, disk).ReadSpec()); actual.Name != "" || actual.Role != "control-plane" {
		t.Errorf("the disk belongs to %+v", actual)
	}
}

func TestCorruptInstallerDoesNotWriteDisk(t *testing.T) {
	disk := newDisk(t, "A", "w2")
	in := newInstaller(t, newWorkerSpec("w1", cluster.Install{Wipe: true}), "new", disk)
	in.Archive = in.Archive.With(slot.FileDebian, extent.FromBytes([]byte("corrupt")))
	if _, err := in.Run(t.Context()); err == nil || readInstalledConfig(t, disk) != "old" {
		t.Errorf("got %v, and the config %q", err, readInstalledConfig(t, disk))
	}
}

func TestNetworkBootFetchesConfigOnlyToInstall(t *testing.T) {
	requests := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Method + " " + string(testutil.Must(io.ReadAll(r.Body)))
		_, _ = io.WriteString(w, "served")
	}))
	defer server.Close()
	spec, disk := newWorkerSpec("w1", cluster.Install{}), newDisk(t, "A", "blank")
	spec.ConfigURL, spec.ReportURL = server.URL, server.URL
	for _, expectFetch := range []bool{true, false} {
		testutil.Must(newInstaller(t, spec, "", disk).Run(t.Context()))
		var received []string
		for len(requests) > 0 {
			received = append(received, <-requests)
		}
		if slices.Contains(received, "GET ") != expectFetch || received[len(received)-1] != "POST "+slot.ReportInstalled || readInstalledConfig(t, disk) != "served" {
			t.Errorf("the server received %q, and the disk has %q", received, readInstalledConfig(t, disk))
		}
	}
}

// failingDevice is a disk that loses power after remainingWrites writes.
type failingDevice struct {
	*os.File
	remainingWrites int
}

var errPowerFailure = errors.New("simulated power failure")

func (f *failingDevice) WriteAt(p []byte, offset int64) (int, error) {
	if f.remainingWrites--; f.remainingWrites < 0 {
		return 0, errPowerFailure
	}
	if old := make([]byte, len(p)); testutil.Must(f.ReadAt(old, offset)) > 0 && bytes.Equal(old, p) {
		return len(p), nil // This keeps the file sparse, and the test fast.
	}
	return f.File.WriteAt(p, offset)
}

func (*failingDevice) Sync() error { return nil }

func TestInterruptedInstallLeavesDiskBlankOrComplete(t *testing.T) {
	for writes, err := 0, errPowerFailure; err != nil; writes++ {
		disk := newDisk(t, "A", "blank")
		in := newInstaller(t, newWorkerSpec("w1", cluster.Install{}), "new", disk)
		table, content, _ := layout.BuildDisk(in.Archive, layout.Geometry{Size: disk.Size, SectorSize: 512})
		device := testutil.Must(disk.Open(os.O_RDWR))
		err = writeInOrder(&failingDevice{device.File, writes}, table, content, nil)
		device.Close()
		// The disk is either blank, so that the next boot installs without wipe, or completely installed.
		probed := probeDisk(disk, testutil.Must(in.Archive.ReadSpec()))
		if probed.class != classBlank && (readInstalledArchive(t, disk).Verify(t.Context()) != nil || readInstalledConfig(t, disk) != "new") {
			t.Fatalf("after %d writes the disk contains %s", writes, probed.description)
		}
	}
}
