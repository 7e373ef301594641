//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The unit prints the marker files that it wrote in an earlier boot and the content of the generated file,
// and then overwrites them all.
const bootCluster = `
name: boot
kubernetes: 1.37.2
controlPlane: {schedulable: true}
machine:
  files: [{path: /opt/generated, content: original}]
  units:
    - name: mark.service
      enabled: true
      content: |
        [Service]
        Type=oneshot
        StandardOutput=journal+console
        Environment="MARKS=/etc/mark /home/mark /opt/cni/bin/mark /opt/local-path-provisioner/mark /root/mark /var/mark"
        ExecStart=/bin/sh -ec 'found=$$(echo $$(cat /opt/generated) $$(ls $$MARKS 2>/dev/null)); \
          mkdir -p /opt/local-path-provisioner; touch $$MARKS; echo modified >/opt/generated; echo "marks: [$$found]"'
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11}
`

func TestBoot(t *testing.T) {
	c := newCluster(t, bootCluster, withTwoCPUs)
	vm := c.Boot("cp1")
	expectMarks := func(expected string) {
		t.Helper()
		if actual := c.Expect(vm, `marks: \[(.*)\]`)[1]; actual != expected {
			t.Fatalf("got marker files %q, expected %q", actual, expected)
		}
	}
	expectMarks("original")
	c.WaitPods()
	c.RunKubectl("rollout", "status", "--namespace=kube-system", "--timeout=5m", "deployment/coredns")
	configMaps := c.API().ConfigMaps(metav1.NamespaceDefault)
	written, err := configMaps.Create(c.Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}})
	c.Must(err)

	c.waitWithTimeout("cp1 to shut down", vm.PowerOff)
	c.Start(vm)
	expectMarks("original /home/mark /opt/cni/bin/mark /opt/local-path-provisioner/mark /root/mark /var/mark")
	c.WaitPods()
	persisted, err := configMaps.Get(c.Ctx, "kept")
	if c.Must(err); persisted.UID != written.UID {
		t.Errorf("the ConfigMap has the UID %s after the reboot, expected %s", persisted.UID, written.UID)
	}
}
