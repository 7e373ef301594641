//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
	"github.com/kubekiln/kubekiln/pki"
)

const untrustedCluster = `
name: untrusted
kubernetes: 1.37.2
roles: {gpu: {labels: {accelerator: a}}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

// TestUntrustedNode upgrades a control plane and a gpu worker, whose token has been rotated, beside a worker that
// reports the gpu role and a token holder that has registered the name of a future control plane.
func TestUntrustedNode(t *testing.T) {
	c := slotCluster{containerCluster: newContainers(t, untrustedCluster)}
	c.startFromSlots("cp1", "roles/gpu", "roles/worker")
	gpuMachine, forgerMachine := c.machines[1], c.machines[2]
	nodes := c.WaitReady(3)
	findName := func(role string) string {
		return nodes[slices.IndexFunc(nodes, func(n *corev1.Node) bool { return metav1.HasLabel(n.ObjectMeta, config.RoleLabelPrefix+role) })].Name
	}
	gpuName, forgerName := findName("gpu"), findName(cluster.RoleWorker)
	c.waitUntilStable(gpuName)
	_, controlPlaneStatus := c.waitUntilStable("cp1")
	_, status := c.waitUntilStable(forgerName)

	// The agent would overwrite the forged status.
	forgerMachine.Run("systemctl stop kubekiln-agent.service")
	status.Running.Role, status.Running.Rollout, status.Running.Etcd = "gpu", math.MaxInt, "3.1.0"
	status.Running.Labels[kubeobject.RoleLabelPrefix+cluster.RoleControlPlane] = ""
	status.Inactive = &slotupdate.Slot{Release: status.Running.Release, Proven: true}
	c.RunKubectl("annotate", "--overwrite", "--as="+kubeobject.NodeUserPrefix+forgerName, "--as-group="+kubeobject.NodeGroup, "node", forgerName,
		slotupdate.StatusAnnotation+"="+encodeStatus(c.testCluster, status), `kubekiln.io/upgrading={"from":"earlier","to":"`+status.Running.ID()+`"}`)

	token := newClientAs(c.testCluster, c.OpenProject().Secrets.Token(cluster.RoleWorker).Value(), pki.KeyPair{})
	request := kubetest.SubmitCSR(t, token, "cp2")
	if outcome := request.WaitForOutcome(); outcome != kubetest.Issued {
		t.Fatalf("the certificate of the unlisted name cp2 was %s", outcome)
	}
	impostor := newClientAs(c.testCluster, "", request.Pair)
	controlPlaneStatus.Running.Name, controlPlaneStatus.Running.Etcd = "cp2", "3.1.0"
	_, err := impostor.Nodes().Create(c.Ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: "cp2", Labels: map[string]string{config.RoleLabelPrefix + cluster.RoleControlPlane: ""},
			Annotations: map[string]string{slotupdate.StatusAnnotation: encodeStatus(c.testCluster, controlPlaneStatus)},
		},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{BootID: controlPlaneStatus.BootID, KubeletVersion: "v1.20.0"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
	c.Must(err)

	// The kernel argument changes the system ID, so that the nodes authenticate with the uploaded helper.
	c.WriteClusterFile(untrustedCluster + "  - {name: cp2, role: control-plane, address: 192.0.2.12/24}\nbase: {kernelArgs: [loglevel=4]}\n")
	c.RunKubekiln("token", "rotate", c.File, "--role", "gpu")
	run := c.startUpgrade(c.NewCommand("upgrade", c.File, "--allow-outage"))
	c.emulateBootLoader(run)
	run.expectFailure(`cp2 +worker +wait .* that role's label is missing`, forgerName+": the node does not have the credential of roles/gpu",
		"cp1: healthy", gpuName+": healthy", "Nodes changed in place: 2")
	c.startUpgrade(c.NewCommand("upgrade", c.File, "--rollback", "--dry-run")).expectSuccess(`cp1 +control-plane +roll back`, gpuName+` +gpu +roll back`)

	if gpu, forger := hasSecondConfig(c.testCluster, gpuMachine), hasSecondConfig(c.testCluster, forgerMachine); !gpu || forger {
		t.Errorf("slot b has a config: %v on the gpu worker, %v on the forger; expected only on the gpu worker", gpu, forger)
	}
	for _, from := range []*kube.Client{token, impostor} {
		if outcome := kubetest.SubmitCSR(t, from, "cp2").WaitForOutcome(); outcome != kubetest.Denied {
			t.Errorf("a certificate of the control plane cp2 was %s", outcome)
		}
	}
	for _, name := range []string{forgerName, "cp2"} {
		node, err := c.API().Nodes().Get(c.Ctx, name)
		if c.Must(err); kubeobject.HasRole(node, cluster.RoleControlPlane) || kubeobject.HasRole(node, "gpu") || node.Labels["accelerator"] != "" {
			t.Errorf("%s has gained a label: %v", name, node.Labels)
		}
	}
}

func encodeStatus(c *testCluster, status *slotupdate.Status) string {
	data, err := json.Marshal(status)
	c.Must(err)
	return string(data)
}

// newClientAs returns a client with a bearer token or a client certificate.
func newClientAs(c *testCluster, token string, pair pki.KeyPair) *kube.Client {
	config := c.API().Config()
	config.BearerToken, config.CertData, config.KeyData = token, pair.Cert, pair.Key
	client, err := kube.New(config)
	c.Must(err)
	return client
}

// hasSecondConfig reports whether slot b of a slotCluster container has a config.
func hasSecondConfig(c *testCluster, m *nspawn.Machine) bool {
	file, err := os.Open(m.Path(containerDisk))
	c.Must(err)
	defer file.Close()
	disk, diskErr := extent.FromFile(file)
	table, err := layout.ReadTable(disk)
	c.Must(errors.Join(diskErr, err))
	archive, err := table.ReadSlot(disk, layout.PartSlotB)
	return err == nil && archive.Has(slot.FileConfig)
}
