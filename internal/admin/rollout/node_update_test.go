package rollout

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func TestSyncLabelsAndTaintsAppliesOnlyConfigChanges(t *testing.T) {
	taint := func(key, value string) slotupdate.Taint {
		return slotupdate.Taint{Key: key, Value: value, Effect: "NoSchedule"}
	}
	old := slotupdate.Registration{
		Labels: map[string]string{"rack": "a", "removed": "x", "role.kubekiln.io/gpu": ""},
		Taints: []slotupdate.Taint{taint("cleared", ""), taint("removed", ""), taint("changed", "1")},
	}
	current := slotupdate.Registration{
		Labels: map[string]string{"rack": "b", "role.kubekiln.io/edge": "y", "role.kubekiln.io/etcd": ""},
		Taints: []slotupdate.Taint{taint("cleared", ""), taint("changed", "2"), taint("new", "")},
	}
	node := &corev1.Node{}
	node.Labels = map[string]string{"rack": "a", "removed": "x", "role.kubekiln.io/gpu": "", "node-role.kubernetes.io/gpu": "", "external": "z"}
	for _, pair := range [][2]string{{"external", ""}, {"removed", ""}, {"changed", "1"}} {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: pair[0], Value: pair[1], Effect: corev1.TaintEffectNoSchedule})
	}
	expectedLabels := map[string]string{"external": "z", "node-role.kubernetes.io/edge": "y"}
	maps.Copy(expectedLabels, current.Labels)
	for range 2 {
		syncLabelsAndTaints(node, old, current)
		var taints []string
		for _, t := range node.Spec.Taints {
			taints = append(taints, t.Key+t.Value)
		}
		if !maps.Equal(node.Labels, expectedLabels) || !slices.Equal(taints, []string{"external", "changed2", "new"}) {
			t.Errorf("got the labels %v and the taints %v, expected %v and [external changed2 new]", node.Labels, taints, expectedLabels)
		}
	}
}
