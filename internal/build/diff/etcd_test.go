package diff

import (
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
)

func TestOrderEtcdStepsWarnsOfDataLoss(t *testing.T) {
	c := &cluster.Cluster{Nodes: []cluster.Node{{Name: "cp1", Role: cluster.RoleControlPlane}}}
	for name, test := range map[string]struct {
		machines []Machine
		expected string
	}{
		"a first build":       {[]Machine{{id: project.NodeID("cp1"), Action: Added}}, ""},
		"a worker and a role": {[]Machine{{id: project.NodeID("w1"), Action: Changed}, {id: project.RoleID("control-plane"), wasMember: true}}, ""},
		"the only member":     {[]Machine{{id: project.NodeID("cp1"), Action: Changed, wasMember: true}}, "DO NOT replace"},
		"all members renamed": {[]Machine{{id: project.NodeID("old"), Action: Removed, wasMember: true}, {id: project.NodeID("cp1"), Action: Added}}, "DO NOT start"},
	} {
		steps := orderEtcdSteps(c, test.machines)
		if (len(steps) == 0) != (test.expected == "") || len(steps) > 0 && !strings.Contains(steps[0].Instructions, test.expected) {
			t.Errorf("%s: got %v, expected a first step containing %q (or no steps, if empty)", name, steps, test.expected)
		}
	}
}
