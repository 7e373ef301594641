//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

// TestDualStack runs pods over both IP families, and over IPv6 alone.
func TestDualStack(t *testing.T) {
	t.Run("IPv6 only", func(t *testing.T) {
		c := newContainers(t, `
name: six
kubernetes: 1.37.2
vip: 2001:db8::10
controlPlane: {schedulable: true}
network: {nodes: ["2001:db8::/64", "2001:db8:1::/64"], gateway: "2001:db8::1", pods: "fd00:244::/56", services: "fd00:96::/108"}
nodes:
  - {name: cp1, role: control-plane, address: "2001:db8::11/64"}
  - {name: w1, role: worker, address: "2001:db8:1::21"}
`)
		for _, target := range []string{"cp1", "w1", "roles/worker"} {
			c.Boot(target)
		}
		c.WaitReady(3)
		c.RunSmokeTest()
	})

	t.Run("both families", func(t *testing.T) {
		c := newDualStack(t)
		c.Boot("w1")
		c.startPolicyWorkload()("hello", "friend", "neighbour")
	})

	// The policy daemon needs a kernel with nftables queues, so the server's node is a VM.
	t.Run("with policies", func(t *testing.T) {
		c := newDualStack(t)
		c.Timeout = 20 * time.Minute
		c.testCluster.Boot("w1")
		expect := c.startPolicyWorkload()
		expect("hello", "friend", "stranger", "neighbour")
		c.applyManifests(blockingPolicy)
		expect("-", "friend", "neighbour")
		c.applyManifests(allowingPolicy)
		expect("hello", "friend")
		expect("-", "stranger", "neighbour")
	})
}

// newDualStack starts the control plane in a container, on a network that VMs can join.
func newDualStack(t *testing.T) *containerCluster {
	c := newContainers(t, `
name: dual
kubernetes: 1.37.2
controlPlane: {schedulable: true}
images: {preload: [`+filepath.Join(binaries.Dir(t), "busybox.tar")+`]}
network:
  nodes: [192.0.2.0/24, "2001:db8::/64"]
  pods: [10.244.0.0/16, "fd00:244::/56"]
  services: [10.96.0.0/12, "fd00:96::/108"]
nodes:
  - {name: cp1, role: control-plane, address: [192.0.2.11/24, "2001:db8::11/64"]}
  - {name: w1, role: worker, address: [192.0.2.21/24, "2001:db8::21/64"]}
`)
	c.BridgeVMs()
	c.Boot("cp1")
	c.WaitUntil("the VMs' network to reach the control plane", func() error {
		conn, err := c.Net.Dial(c.Ctx, "tcp", "192.0.2.11:6443")
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return c
}

const policyWorkload = `
apiVersion: v1
kind: Service
metadata: {name: server}
spec: {ipFamilyPolicy: RequireDualStack, selector: {app: server}, ports: [{port: 8080}]}
`

const policyPod = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  nodeName: %[2]s
  containers: [{name: main, image: "registry.test/busybox:lab", command: [sh, -c, "echo hello >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]}]
`

const blockingPolicy = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: block}
spec: {podSelector: {matchLabels: {app: server}}, policyTypes: [Ingress]}
`

const allowingPolicy = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: allow}
spec:
  podSelector: {matchLabels: {app: server}}
  ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}], ports: [{port: 8080}]}]
`

// startPolicyWorkload runs a server and its clients. The function that it returns waits until clients receive the given
// response from each of the server's addresses and its Service's.
func (c *testCluster) startPolicyWorkload() func(response string, clients ...string) {
	c.t.Helper()
	c.WaitReady(2)
	c.applyManifests(policyWorkload, fmt.Sprintf(policyPod, "server", "w1"), fmt.Sprintf(policyPod, "friend", "cp1"),
		fmt.Sprintf(policyPod, "stranger", "cp1"), fmt.Sprintf(policyPod, "neighbour", "w1"))
	var addresses []string
	c.WaitUntil("the server to have an address of each family", func() error {
		pod, podErr := c.API().Pods("default").Get(c.Ctx, "server")
		service, err := kube.For[corev1.Service](c.API(), "v1", "default", "services").Get(c.Ctx, "server")
		if err != nil || podErr != nil || len(pod.Status.PodIPs) != 2 {
			return errors.Join(err, podErr, errors.New("the pod does not have two addresses"))
		}
		addresses = append([]string{pod.Status.PodIPs[0].IP, pod.Status.PodIPs[1].IP}, service.Spec.ClusterIPs...)
		return nil
	})
	// Each call prints the server's greeting or a dash, so a failed exec cannot be mistaken for a blocked call.
	var script string
	for _, address := range addresses {
		script += "(timeout 8 wget -q -O - http://" + net.JoinHostPort(address, "8080") + " 2>/dev/null || echo -) & "
	}
	return func(response string, clients ...string) {
		c.t.Helper()
		for _, client := range clients {
			c.WaitUntil(fmt.Sprintf("%s to get %q from %v", client, response, addresses), func() error {
				output, err := c.newProcess(filepath.Join(binaries.Dir(c.t), "kubectl"), "exec", client, "--", "sh", "-c", script+"wait").Output()
				if string(output) != strings.Repeat(response+"\n", len(addresses)) {
					return fmt.Errorf("got %q: %w", output, err)
				}
				return nil
			})
		}
	}
}

// applyManifests applies manifests, and retries while the cluster is not ready for them.
func (c *testCluster) applyManifests(manifests ...string) {
	c.t.Helper()
	objects, err := kube.Decode([]byte(strings.Join(manifests, "\n---\n")))
	c.Must(err)
	for _, object := range objects {
		c.WaitUntil(object.GetKind()+" "+object.GetName(), func() error { return c.API().Apply(c.Ctx, object) })
	}
}
