package rollout

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/node/slots/updateserver"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

const authenticatedCluster = `name: test
kubernetes: 1.37.2
artifacts: {directory: .}
pki: {directory: /etc/pki/cluster}
machine:
  files: [{path: /etc/empty, content: "", mode: 0640}]
  units: [{name: fstrim.timer}]
  sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB test"]
roles:
  gpu: {labels: {rack: a}, taints: ["gpu=yes:NoSchedule"]}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: cp2, role: control-plane, address: 192.0.2.12/24}
  - {name: e1, role: etcd, address: 192.0.2.31/24}
  - {name: w1, role: gpu, address: 192.0.2.21/24}
  - {name: w2, role: gpu, address: 192.0.2.22/24}
`

var targetDirectories = []string{"nodes/cp1", "nodes/cp2", "nodes/e1", "nodes/w1", "nodes/w2", "roles/gpu", "roles/worker"}

func openProject(t *testing.T, directory string) *project.Project {
	binaries.WriteStubNodeBinary(t, directory)
	file := filepath.Join(directory, "cluster.yaml")
	testutil.NoError(t, os.WriteFile(file, []byte(authenticatedCluster), 0o600))
	p, err := project.Open(file, "", time.Now())
	testutil.NoError(t, err)
	return p
}

func findTarget(p *project.Project, directory string) project.Target {
	targets := p.Targets()
	return targets[slices.IndexFunc(targets, func(t project.Target) bool { return t.Dir() == directory })]
}

func generateConfig(p *project.Project, directory string) *machine.Machine {
	return testutil.Must(p.GenerateMachine(findTarget(p, directory)))
}

func replaceInFile(t *testing.T, m *machine.Machine, path, old, replacement string) *machine.Machine {
	file := &m.Files[slices.IndexFunc(m.Files, func(f machine.File) bool { return f.Path == path })]
	if !bytes.Contains(file.Content, []byte(old)) {
		t.Fatalf("%s does not contain %q", path, old)
	}
	file.Content = bytes.ReplaceAll(file.Content, []byte(old), []byte(replacement))
	return m
}

// installNode returns a node that has booted a config from a file-backed disk.
func installNode(t *testing.T, machineConfig *machine.Machine) *slots.Machine {
	root := host.Root(t.TempDir())
	for _, file := range machineConfig.Files {
		testutil.NoError(t, root.WriteText(file.Path, string(file.Content)))
	}
	archive := testutil.Must(imagetest.NewImage(t, slot.Spec{}, testutil.Must(ignition.Render(machineConfig))).BuildArchive())
	_, disk, err := layout.BuildDisk(archive, layout.Geometry{SectorSize: 512})
	testutil.NoError(t, err)
	booted := testutil.Must(json.Marshal(layout.BootInfo{Disk: "/disk", Slot: "a"}))
	testutil.NoError(t, errors.Join(disk.WriteFile(t.Context(), root.Path("/disk"), 0o600),
		root.WriteText(layout.BootInfoFile, string(booted)), root.WriteText(host.BootIDFile, "boot")))
	return testutil.Must(slots.Open(root))
}

type readWriter struct {
	io.Reader
	io.Writer
}

// runSession connects workstation to a node. It returns the bytes that each has sent, and the node's error.
func runSession(t *testing.T, m *slots.Machine, workstation func(io.ReadWriter)) (fromNode, toNode *bytes.Buffer, err error) {
	nodeInput, workstationOutput, err := os.Pipe()
	testutil.NoError(t, err)
	workstationInput, nodeOutput, err := os.Pipe()
	testutil.NoError(t, err)
	defer workstationInput.Close()
	served := make(chan error, 1)
	go func() {
		served <- errors.Join((&updateserver.Server{Machine: m}).ServeTLS(t.Context(), nodeInput, nodeOutput), nodeInput.Close(), nodeOutput.Close())
	}()
	fromNode, toNode = &bytes.Buffer{}, &bytes.Buffer{}
	workstation(readWriter{io.TeeReader(workstationInput, fromNode), io.MultiWriter(toNode, workstationOutput)})
	testutil.NoError(t, workstationOutput.Close())
	return fromNode, toNode, <-served
}

func authenticateAs(t *testing.T, m *slots.Machine, p *project.Project, directory string) (change *registrationChange, err error) {
	// The node's error is only that no request follows.
	_, _, _ = runSession(t, m, func(stream io.ReadWriter) { _, change, err = authenticateNode(stream, p, findTarget(p, directory)) })
	return change, err
}

func TestNodeAuthenticatesOnlyAsItsTargetAfterRotationAndRenewal(t *testing.T) {
	directory := t.TempDir()
	installed, renewed := openProject(t, directory), openProject(t, directory)
	later := time.Now().Add(time.Hour)
	testutil.NoError(t, errors.Join(renewed.RotateToken("gpu", later), renewed.RotateToken("worker", later),
		renewed.Reissue(true, []string{"cp1", "cp2", "e1", "w1", "w2"}, later)))
	for _, installedAs := range targetDirectories {
		m := installNode(t, generateConfig(installed, installedAs))
		for _, claimed := range targetDirectories {
			if _, err := authenticateAs(t, m, renewed, claimed); claimed == installedAs && err != nil || claimed != installedAs && !errors.Is(err, errWrongCredential) {
				t.Errorf("%s as %s: got %v", installedAs, claimed, err)
			}
		}
	}
}

func TestModifiedConfigDoesNotAuthenticate(t *testing.T) {
	p, otherCluster := openProject(t, t.TempDir()), openProject(t, t.TempDir())
	trustWorkstation := func(m *machine.Machine) *machine.Machine {
		return replaceInFile(t, m, "/etc/pki/cluster/ca.crt", string(otherCluster.Secrets.CA(pki.ClusterCA).Cert), string(p.Secrets.CA(pki.ClusterCA).Cert))
	}
	for claimed, machineConfig := range map[string]*machine.Machine{
		"roles/gpu":    replaceInFile(t, generateConfig(p, "roles/worker"), config.Path, `"worker"`, `"gpu"`),
		"nodes/w2":     replaceInFile(t, generateConfig(p, "nodes/w1"), config.Path, `"w1"`, `"w2"`),
		"nodes/e1":     trustWorkstation(generateConfig(otherCluster, "nodes/e1")),
		"roles/worker": trustWorkstation(generateConfig(otherCluster, "roles/worker")),
	} {
		if _, err := authenticateAs(t, installNode(t, machineConfig), p, claimed); !errors.Is(err, errWrongCredential) {
			t.Errorf("as %s: got %v, expected %v", claimed, err, errWrongCredential)
		}
	}
	compressed := testutil.Must(ignition.Wrap(gzip.Compress(testutil.Must(p.RenderIgnition(findTarget(p, "roles/gpu"))))))
	if _, err := verifyWorker(compressed, p.Secrets); err == nil || !strings.Contains(err.Error(), "compressed") {
		t.Errorf("a compressed config: got %v, expected a rejection", err)
	}
}

func TestPreviousLabelsAndTaintsIgnoreConfigMetadata(t *testing.T) {
	p := openProject(t, t.TempDir())
	machineConfig := replaceInFile(t, generateConfig(p, "roles/gpu"), slotupdate.ConfigMetadataPath, "rack", "quarantine")
	machineConfig = replaceInFile(t, machineConfig, slotupdate.ConfigMetadataPath, `"gpu"`, `"quarantine"`)
	change, err := authenticateAs(t, installNode(t, machineConfig), p, "roles/gpu")
	testutil.NoError(t, err)
	const expected = `{"labels":{"rack":"a","role.kubekiln.io/gpu":""},"taints":[{"key":"gpu","value":"yes","effect":"NoSchedule"}]}`
	for _, registration := range []slotupdate.Registration{change.From, change.To} {
		if actual := string(testutil.Must(json.Marshal(registration))); actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
}

func TestSessionCannotBeReadOrReplayed(t *testing.T) {
	p := openProject(t, t.TempDir())
	const secret = "the new config's secret"
	archive := testutil.Must(imagetest.NewImage(t, slot.Spec{}, []byte(secret)).BuildArchive())
	for _, directory := range []string{"nodes/cp1", "roles/gpu"} {
		m, target := installNode(t, generateConfig(p, directory)), findTarget(p, directory)
		fromNode, toNode, err := runSession(t, m, func(stream io.ReadWriter) {
			session, _, err := authenticateNode(stream, p, target)
			testutil.NoError(t, err)
			request := slotupdate.Request{Operation: slotupdate.OperationWrite, BootID: "boot", Members: testutil.Must(slotupdate.DescribeMembers(t.Context(), archive))}
			testutil.NoError(t, request.Send(session, archive, func(int64) {}))
		})
		testutil.NoError(t, err)
		if strings.Contains(toNode.String(), secret) || strings.Contains(fromNode.String(), `"config"`) {
			t.Errorf("%s: a relay can read the session", directory)
		}
		if _, _, err := authenticateNode(readWriter{fromNode, io.Discard}, p, target); err == nil {
			t.Errorf("%s: a recorded session authenticates", directory)
		}
	}
}

func TestNodeSendsItsIdentityOnlyToTheAdmin(t *testing.T) {
	p := openProject(t, t.TempDir())
	m := installNode(t, generateConfig(p, "roles/gpu"))
	kubelet := pki.Leaf{Name: "kubelet", CA: pki.ClusterCA, CommonName: "system:node:w1", Organizations: []string{"system:nodes"}, Server: true}
	for expected, pair := range map[string]pki.KeyPair{
		"has the groups":          testutil.Must(p.Secrets.Issue("w1", kubelet)),
		"not from the cluster CA": testutil.Must(openProject(t, t.TempDir()).Secrets.Issue("", pki.Admin)),
	} {
		_, _, err := runSession(t, m, func(stream io.ReadWriter) {
			if _, err := slotupdate.AcceptSession(stream, pair); err == nil {
				t.Errorf("the node sent its identity to a peer that %s", expected)
			}
		})
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}
