//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
)

// compatibilityCluster ends with its node list, so that a test can append nodes.
const compatibilityCluster = `
name: compatible
kubernetes: 1.37.2
controlPlane: {schedulable: true}
nodes:
  - name: cp1
    role: control-plane
    address: 192.0.2.11/24
    mac: "52:54:00:12:34:11"
    disks: [{match: {serial: VOLUMES}, mount: /var/lib/volumes}]
  - {name: w1, address: 192.0.2.21/24, mac: "52:54:00:12:34:21", labels: {rack: a}}
`

// compatibilityObjects has a pod on cp1 with a persistent volume at /volume and the node's root at /host.
const compatibilityObjects = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: stored}, data: {key: configmap-value}}
---
{apiVersion: v1, kind: Secret, metadata: {name: stored}, stringData: {key: secret-value}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: stored}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: stored}
spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/lib/volumes/stored, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: stored}
spec: {volumeName: stored, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: stored}
spec:
  nodeName: cp1
  serviceAccountName: stored
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: registry.test/busybox:lab
      command: [sleep, "86400"]
      volumeMounts: [{name: volume, mountPath: /volume}, {name: host, mountPath: /host, readOnly: true}]
  volumes: [{name: volume, persistentVolumeClaim: {claimName: stored}}, {name: host, hostPath: {path: /}}]
`

// TestCompatibility runs the current code on what releasedCommit wrote and installed.
func TestCompatibility(t *testing.T) {
	released := buildRelease(t)
	t.Run("Files", func(t *testing.T) { testReleasedFiles(t, released) })
	t.Run("ServeState", func(t *testing.T) { testReleasedServeState(t, released) })
	t.Run("Upgrade", func(t *testing.T) { testUpgradeFromRelease(t, released) })
}

// testUpgradeFromRelease has cp1 in a VM with GRUB, and w1 in a container.
func testUpgradeFromRelease(t *testing.T, released releasedBuild) {
	c := slotCluster{containerCluster: &containerCluster{
		testCluster: newCluster(t, compatibilityCluster+formatPreloadKey(t), withTwoCPUs),
		Segment:     netns.NewSegment(t),
		logDir:      filepath.Join(binaries.RepositoryRoot(t), "bin", "e2e", t.Name()),
	}}
	// The upgrade runs on the segment, which has no route to Debian.
	c.testCluster.RunKubekiln("base", c.File)
	installRelease(c, released)

	manifest := filepath.Join(c.Dir, "objects.yaml")
	c.Must(os.WriteFile(manifest, []byte(compatibilityObjects), 0o600))
	nodes := c.WaitReady(2)
	c.RunKubectl("create", "--validate=false", "--filename", manifest)
	token := strings.TrimSpace(c.RunKubectl("create", "token", "stored", "--duration=24h"))
	execInPod(c.testCluster, "echo volume-value >/volume/file")
	checkHelper(c.testCluster, released.binDir)
	objectsBefore, credentialsBefore := getStoredObjects(c.testCluster), hashNodeCredentials(c)
	for _, node := range nodes {
		c.waitUntilStable(node.Name)
	}

	run := c.startUpgrade(c.NewCommand("upgrade", c.File, "--allow-outage", "--trial", "20m"))
	c.emulateBootLoader(run)
	run.expectSuccess(`cp1 +control-plane +upgrade`, `w1 +worker +upgrade`, "Nodes changed in place: 2")

	for _, before := range nodes {
		node, _ := c.waitUntilStable(before.Name)
		if node.UID != before.UID || node.Labels["rack"] != before.Labels["rack"] {
			t.Errorf("node %s has UID %s and labels %v, expected %s and %v", node.Name, node.UID, node.Labels, before.UID, before.Labels)
		}
	}
	if actual := execInPod(c.testCluster, "cat /volume/file"); actual != "volume-value\n" {
		t.Errorf("the volume's file has %q, expected volume-value", actual)
	}
	checkHelper(c.testCluster, binaries.BuildCommands(t))
	if actual := getStoredObjects(c.testCluster); actual != objectsBefore {
		t.Errorf("the objects are\n%s\nexpected\n%s", actual, objectsBefore)
	}
	if actual := hashNodeCredentials(c); actual != credentialsBefore {
		t.Errorf("the credentials have the hashes\n%s\nexpected\n%s", actual, credentialsBefore)
	}
	review := fmt.Sprintf(`{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": %q}}`, token)
	c.Must(os.WriteFile(manifest, []byte(review), 0o600))
	user := c.RunKubectl("create", "--validate=false", "--filename", manifest, "--output=jsonpath={.status.user.username}")
	if expected := "system:serviceaccount:default:stored"; user != expected {
		t.Errorf("the token from before the upgrade authenticates as %q, expected %q", user, expected)
	}
	c.startUpgrade(c.NewCommand("upgrade", c.File)).expectSuccess("No node changes in place")

	c.WriteClusterFile(strings.Replace(compatibilityCluster, "disks: [", "disks: [{match: {serial: SPARE}, mount: /var/lib/etcd}, ", 1) + formatPreloadKey(t))
	c.startUpgrade(c.NewCommand("upgrade", c.File, "--allow-outage")).expectFailure("would hide data: a disk mounted at /var/lib/etcd")
}

// installRelease boots both nodes from released images. The test's client uses the released admin kubeconfig.
func installRelease(c slotCluster, released releasedBuild) {
	released.runKubekiln(c.testCluster, "build", c.File)
	kubeconfig, err := os.ReadFile(filepath.Join(c.Out, "admin.kubeconfig"))
	c.Must(err)
	kubeconfig = regexp.MustCompile(`https://192\.0\.2\.11:\d+`).ReplaceAllLiteral(kubeconfig, []byte(c.localCluster.ServerURL))
	c.Must(os.WriteFile(c.Kubeconfig, kubeconfig, 0o600))
	c.api, err = kube.Open(c.Kubeconfig)
	c.Must(err)

	c.BridgeVMs()
	vm := c.AddVM("cp1")
	vm.Disks = append(vm.Disks, c.CopyDisk(vm, released.writeImage(c.testCluster, "cp1")))
	for _, serial := range []string{"VOLUMES", "SPARE"} {
		disk, err := vm.CreateBlankDisk(64 << 20)
		c.Must(err)
		disk.Serial = serial
		vm.Disks = append(vm.Disks, disk)
	}
	c.Start(vm)

	worker := c.AddContainer("w1")
	c.Must(os.MkdirAll(worker.Path("/var"), 0o755))
	binaries.Run(c.t, "cp", released.writeImage(c.testCluster, "w1"), worker.Path(containerDisk))
	// A container does not start its slot's initrd, so the test selects the helper of each boot.
	worker.CommandDir = released.binDir
	c.bootSlot(worker, true)
	worker.CommandDir = binaries.BuildCommands(c.t)
}

// execInPod retries a shell script in the pod of compatibilityObjects until it succeeds, and returns its output.
func execInPod(c *testCluster, script string) string {
	c.t.Helper()
	var stdout []byte
	c.WaitUntil("the pod to run "+script, func() (err error) {
		var stderr bytes.Buffer
		cmd := c.newProcess(filepath.Join(binaries.Dir(c.t), "kubectl"), "exec", "stored", "--", "sh", "-ec", script)
		cmd.Stderr = &stderr
		if stdout, err = cmd.Output(); err != nil {
			return errors.Join(err, errors.New(stderr.String()))
		}
		return nil
	})
	return string(stdout)
}

// checkHelper fails the test unless cp1 has the kubekiln-node of binDir.
func checkHelper(c *testCluster, binDir string) {
	c.t.Helper()
	// An image has the binary without its section table, which changes the ELF header and the end of the file.
	const headerSize, comparedSize = 64, 1 << 20
	binary, err := os.ReadFile(filepath.Join(binDir, "kubekiln-node"))
	c.Must(err)
	expected := fmt.Sprintf("%x", sha256.Sum256(binary[headerSize:comparedSize]))
	script := fmt.Sprintf("head -c %d /host%s | tail -c %d | sha256sum", comparedSize, config.NodeBinary, comparedSize-headerSize)
	if actual := execInPod(c, script); !strings.HasPrefix(actual, expected) {
		c.t.Errorf("cp1's helper has SHA-256 %s, expected %s from %s", actual, expected, binDir)
	}
}

func getStoredObjects(c *testCluster) string {
	c.t.Helper()
	return c.RunKubectl("get", "configmap,secret,serviceaccount,persistentvolume,persistentvolumeclaim,pod", "stored",
		`--output=jsonpath={range .items[*]}{.kind} {.metadata.uid} {.data}{"\n"}{end}`)
}

// hashNodeCredentials covers cp1's keys and certificates, and the client certificate that w1 was issued.
func hashNodeCredentials(c slotCluster) string {
	c.t.Helper()
	return execInPod(c.testCluster, "cd /host/etc/kubernetes; sha256sum encryption.yaml pki/*.* pki/etcd/*.*") +
		c.machines[0].Run("sha256sum "+config.KubeletClientCert)
}
