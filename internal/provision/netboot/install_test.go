package netboot

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/images/cpio"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/node/initrd/install"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const installCluster = `
name: before
kubernetes: 1.37.2
artifacts: {directory: .}
machine: {install: {wipe: true}, disks: [{match: {serial: DATA}, mount: /var/lib/data}]}
nodes: [{name: cp1, role: control-plane, address: 192.0.2.11/24, mac: "52:54:00:00:00:11"}]
`

// installFixture runs the real installer against a Server for a real project, with a file as the disk.
type installFixture struct {
	t         *testing.T
	directory string
	disk      blockdev.Disk
	server    *Server
}

func newInstallFixture(t *testing.T) *installFixture {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	f := &installFixture{t: t, directory: t.TempDir()}
	f.disk = blockdev.Disk{Path: f.getPath("disk"), Size: 5 << 30, SectorSize: 512}
	binaries.WriteStubNodeBinary(t, f.directory)
	for name, content := range map[string]extent.Map{
		"disk": {Size: f.disk.Size}, "cluster.yaml": extent.FromBytes([]byte(installCluster)),
		"base.tar": testutil.Must(imagetest.NewBase(t).Archive.Encode()),
	} {
		testutil.NoError(f.t, content.WriteFile(t.Context(), f.getPath(name), 0o600))
	}
	f.restartServer()
	return f
}

func (f *installFixture) getPath(name string) string { return filepath.Join(f.directory, name) }

func (f *installFixture) restartServer() {
	p := testutil.Must(project.Open(f.getPath("cluster.yaml"), "", time.Now()))
	builder := image.New(p, image.Options{Base: f.getPath("base.tar")})
	f.t.Cleanup(func() { builder.Close() })
	f.server = newServer(f.t)
	f.server.State = State(f.getPath(StateFile))
	testutil.Must(f.server.State.Sync(f.t.Context(), p.Cluster.Nodes))
	testutil.NoError(f.t, f.server.Load(f.t.Context(), p, builder, p.Targets()[:1]))
}

// bootNode runs one network boot, and returns the disk's GUID and all that the server sent to the installer.
// With loseReport, the machine loses power as it reports that it is installed.
func (f *installFixture) bootNode(loseReport bool) (guid, responses string) {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	var mu sync.Mutex
	var captured bytes.Buffer
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		testutil.Must(body.ReadFrom(r.Body))
		if loseReport && body.String() == slot.ReportInstalled {
			cancel()
			return
		}
		response := sendRequest(f.server, nodeAddress, r.Method, r.URL.String(), body.String())
		mu.Lock()
		defer mu.Unlock()
		captured.Write(response.Body.Bytes())
		w.WriteHeader(response.Code)
		_, _ = w.Write(response.Body.Bytes())
	}))
	defer proxy.Close()

	var archive slot.Archive
	for _, name := range []string{"os.img", "node.img"} {
		initrd := sendRequest(f.server, nodeAddress, "GET", "/"+nodeMAC+"/"+name, "").Body.Bytes()
		archive = append(archive, testutil.Must(slot.Read(testutil.Must(cpio.ReadFirstEntry(extent.FromBytes(initrd)))))...)
	}
	spec := testutil.Must(archive.ReadSpec())
	if len(spec.DataDisks) != 1 || spec.DataDisks[0].Serial != "DATA" {
		f.t.Errorf("the spec has the data disks %+v", spec.DataDisks)
	}
	spec.ConfigURL = proxy.URL + testutil.Must(url.Parse(spec.ConfigURL)).RequestURI()
	spec.ReportURL = proxy.URL + testutil.Must(url.Parse(spec.ReportURL)).RequestURI()
	_, err := install.Installer{
		Archive: testutil.Must(archive.ForMachine(*spec, nil)), Netboot: true,
		Disks:   func() ([]blockdev.Disk, error) { return []blockdev.Disk{f.disk}, nil },
		Connect: func([]byte) error { return nil },
	}.Run(ctx)
	testutil.NoError(f.t, err)
	mu.Lock()
	defer mu.Unlock()
	table, _ := f.readDisk()
	return table.GUID.String(), captured.String()
}

func (f *installFixture) readDisk() (*layout.Table, slot.Archive) {
	device := testutil.Must(f.disk.Open(os.O_RDONLY))
	f.t.Cleanup(func() { device.Close() })
	table := testutil.Must(layout.ReadTable(device.Content))
	return table, testutil.Must(table.ReadActiveSlot(device.Content))
}

func TestLostReportDoesNotRepeatReinstall(t *testing.T) {
	f := newInstallFixture(t)
	original, _ := f.bootNode(false)
	setStatus(t, f.server.State, cp1, Reinstall)
	reinstalled, _ := f.bootNode(true)
	if entry := testutil.Must(f.server.State.GetEntry(cp1)); reinstalled == original || entry.Status != Reinstall {
		t.Fatalf("the disk's GUID changed from %s to %s, and the entry is %+v", original, reinstalled, entry)
	}
	f.restartServer()
	if _, responses := f.bootNode(false); responses != "" {
		t.Error("the installer fetched the config to install again")
	}
	expectConfigStatus(t, f.server, http.StatusForbidden)
}

func TestRenamingClusterAndNodePreservesDisk(t *testing.T) {
	for _, hasClusterID := range []bool{true, false} {
		f := newInstallFixture(t)
		original, _ := f.bootNode(false)
		if _, archive := f.readDisk(); !hasClusterID {
			offset := archive.Get(slot.FileSpec).Extents[0].SourceOffset
			spec := strings.NewReplacer("clusterID", "unknownID", "caFingerprint", "noFingerprint").
				Replace(string(testutil.Must(archive.ReadMember(slot.FileSpec))))
			device := testutil.Must(f.disk.Open(os.O_RDWR))
			testutil.Must(device.WriteAt([]byte(spec), offset))
			testutil.NoError(f.t, device.Close())
		}
		for _, name := range []string{"cluster.yaml", "kubekiln.lock"} {
			text := strings.NewReplacer("before", "after", "cp1", "cp9").Replace(testutil.ReadFile(f.t, f.getPath(name)))
			testutil.NoError(f.t, os.WriteFile(f.getPath(name), []byte(text), 0o600))
		}
		f.restartServer()
		expectConfigStatus(t, f.server, http.StatusForbidden)

		setStatus(t, f.server.State, Identity{"cp9", cp1.MACs}, Armed)
		if guid, _ := f.bootNode(false); guid != original {
			t.Errorf("with hasClusterID = %t the disk was erased", hasClusterID)
		}
	}
}

func TestConfigIsEncryptedInTransit(t *testing.T) {
	f := newInstallFixture(t)
	expected := testutil.Must(f.server.Nodes[cp1.MACs[0]].Config())
	if w := sendRequest(f.server, nodeAddress, "GET", "/"+nodeMAC+"/config.ign?public-key=00", ""); w.Code != http.StatusForbidden {
		t.Errorf("an invalid public key: got status %d, expected 403", w.Code)
	}
	if _, responses := f.bootNode(false); len(responses) < len(expected) || strings.Contains(responses, "ca.key") || !bytes.Contains(expected, []byte("ca.key")) {
		t.Errorf("the %d bytes sent are not an encryption of the config's %d", len(responses), len(expected))
	}
	if _, archive := f.readDisk(); !bytes.Equal(testutil.Must(archive.ReadMember(slot.FileConfig)), expected) {
		t.Error("the disk does not contain the config")
	}
}
