package rollout

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func TestTargetIsTheListedNodeOrAWorkerRole(t *testing.T) {
	byID := map[project.TargetID]project.Target{}
	for _, id := range []project.TargetID{project.NodeID("cp1"), project.RoleID(cp), project.RoleID(worker), project.RoleID("gpu")} {
		byID[id] = project.Target{TargetID: id}
	}
	for _, c := range []struct {
		name, reportedName, reportedRole string
		expected                         project.TargetID
	}{
		{"cp1", "cp1", cp, project.NodeID("cp1")},
		{"pc7", "", "gpu", project.RoleID("gpu")},
		{"pc7", "", "retired", project.TargetID{}},
		{"w9", "w9", worker, project.TargetID{}},
		{"pc7", "", cp, project.RoleID(worker)},
		{"pc7", "cp1", cp, project.TargetID{}},
	} {
		running := slotupdate.Slot{Release: slotupdate.Release{Name: c.reportedName, Role: c.reportedRole}}
		status, _ := json.Marshal(slotupdate.Status{Version: slotupdate.StatusFormat.Version, Running: running})
		node := &corev1.Node{}
		node.Name, node.Annotations = c.name, map[string]string{slotupdate.StatusAnnotation: string(status)}
		if actual, reason := selectTarget(describeNode(node), byID); actual.TargetID != c.expected || (reason == "") == (c.expected == project.TargetID{}) {
			t.Errorf("%+v: got %v with the reason %q, expected %v", c, actual.TargetID, reason, c.expected)
		}
	}
}
