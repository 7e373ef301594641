package diff

import (
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/machine"
)

// EtcdStep is one etcd membership change.
type EtcdStep struct {
	Node         string `json:"node"`
	Action       Action `json:"action"`
	Instructions string `json:"how"`
}

func hasEtcdUnit(m *machine.Machine) bool {
	return m != nil && slices.ContainsFunc(m.Units, func(u machine.Unit) bool { return u.Name == "etcd.service" && !u.Masked })
}

// orderEtcdSteps orders additions first and removals last, so that etcd has the most members while one is down.
func orderEtcdSteps(c *cluster.Cluster, machines []Machine) []EtcdStep {
	isMember := map[string]bool{}
	for _, n := range c.ListEtcdMembers() {
		isMember[n.Name] = true
	}
	nodes := map[Action][]string{}
	for _, m := range machines {
		if name := m.id.Name; m.id.Kind == project.KindNode && (m.wasMember || isMember[name]) {
			a := classifyChange(m.wasMember, isMember[name])
			nodes[a] = append(nodes[a], name)
		}
	}
	steps := []EtcdStep{}
	// Without existing members there is no quorum to preserve.
	if len(nodes[Added]) == len(isMember) && len(nodes[Removed]) == 0 {
		return steps
	}
	instructions := map[Action]string{
		Added:   "start it; it joins automatically",
		Changed: "update it in place with kubekiln upgrade, or replace it",
		Removed: "remove it with kubekiln etcd remove, then destroy it",
	}
	if len(isMember)+len(nodes[Removed]) < 3 {
		instructions[Changed] = "update it in place with kubekiln upgrade; " +
			"DO NOT replace it without a snapshot to restore, since etcd has no quorum without it"
	}
	if len(nodes[Added]) == len(isMember) {
		instructions[Added] = "DO NOT start it yet: no current member is listed, so an empty cluster would be bootstrapped; " +
			"keep one listed until the new ones have joined"
	}
	for _, a := range []Action{Added, Changed, Removed} {
		for _, name := range slices.Sorted(slices.Values(nodes[a])) {
			steps = append(steps, EtcdStep{name, a, instructions[a]})
		}
	}
	return steps
}
