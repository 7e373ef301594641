package units

import (
	"reflect"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// A node reports what it reads from its files, and an upgrade compares that with the described values.
func TestDescribedReleaseMatchesGeneratedFiles(t *testing.T) {
	for _, setting := range []string{
		"", "labels: {rack: a}", "kubelet: {args: {node-labels: zone=z}}", "kubelet: {args: {node-labels: null}}",
		`taints: ["gpu=yes:NoSchedule"]`, `taints: ["gpu=yes:NoSchedule"], kubelet: {config: {registerWithTaints: null}}`,
		"kubelet: {config: {registerWithTaints: [{key: k, effect: NoExecute}]}}",
		`files: [{path: ` + kubeletConfig + `, content: "registerWithTaints: [{key: k, effect: NoSchedule}]"}]`,
		`units: [{name: kubelet.service, content: "[Service]\nExecStart=kubelet --node-labels=a=b\n"}]`,
	} {
		g := newTestGenerator(t, threeNodes+"machine: {"+setting+"}\n")
		for name, n := range map[string]*cluster.Node{"cp3": &g.cluster.Nodes[0], "w1": &g.cluster.Nodes[3], cluster.RoleWorker: nil} {
			m, actual := generateMachine(t, g, name).Machine, testutil.Must(g.DescribeRelease(n, cluster.RoleWorker))
			expected := ReleaseInfo{testutil.Must(readRelease(m)), testutil.Must(readRegistration(m))}
			if name == "cp3" {
				expected.KubeletRegistration = actual.KubeletRegistration
			}
			if !reflect.DeepEqual(actual, expected) {
				t.Errorf("%s with {%s}: got %+v and %+v, expected %+v and %+v",
					name, setting, actual.Release, actual.KubeletRegistration, expected.Release, expected.KubeletRegistration)
			}
		}
	}
}
