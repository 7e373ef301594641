package localcluster

import (
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
)

func TestComputeMachineSize(t *testing.T) {
	controlPlane, worker := cluster.Node{Role: cluster.RoleControlPlane}, cluster.Node{Role: cluster.RoleWorker}
	pair := []cluster.Node{controlPlane, worker}
	five := []cluster.Node{controlPlane, controlPlane, controlPlane, worker, worker}
	for _, c := range []struct {
		host                 Size
		nodes                []cluster.Node
		controlPlane, worker Size
	}{
		{Size{1, 2048}, pair, Size{1, 1024}, Size{1, 1024}},
		{Size{2, 4096}, pair, Size{2, 1536}, Size{1, 1536}},
		{Size{2, 24576}, five, Size{1, 3686}, Size{1, 3686}},
		{Size{12, 16384}, five, Size{4, 2457}, Size{2, 2457}},
		{Size{64, 262144}, pair, Size{4, 4096}, Size{4, 4096}},
	} {
		for role, expected := range map[string]Size{cluster.RoleControlPlane: c.controlPlane, cluster.RoleWorker: c.worker} {
			if actual := computeMachineSize(c.host, c.nodes, role); actual != expected {
				t.Errorf("host %v with %d nodes: a %s gets %v, expected %v", c.host, len(c.nodes), role, actual, expected)
			}
		}
	}
}
