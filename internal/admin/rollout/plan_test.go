package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const (
	cp     = cluster.RoleControlPlane
	worker = cluster.RoleWorker
)

// newTestRelease returns the release of a node with Kubernetes 1.m. In these tests, each minor version from 1.36 on has a
// different etcd version.
func newTestRelease(m int, member bool) slotupdate.Release {
	r := slotupdate.Release{System: fmt.Sprint("os", m), Kubernetes: fmt.Sprintf("1.%d.0", m)}
	r.Config = fmt.Sprint("config", m)
	if member {
		r.Etcd = fmt.Sprintf("3.%d.0", max(6, m-30))
	}
	return r
}

// newTestNode returns a Ready node that runs 1.from and whose desired version is 1.to.
func newTestNode(name, role string, from, to int, member bool) Node {
	running := newTestRelease(from, member)
	return Node{
		Name: name, Role: role, Ready: true, Kubernetes: running.Kubernetes,
		Status: &slotupdate.Status{Running: slotupdate.Slot{Release: running}}, Desired: new(newTestRelease(to, member)),
	}
}

// drawCluster returns nodes within the skew rules, some of them down or on a stock OS.
func drawCluster(t *rapid.T) []Node {
	oldest := rapid.IntRange(34, 37).Draw(t, "oldest server")
	to := oldest + rapid.SampledFrom([]int{-1, 0, 1, 1, 1, 1, 2}).Draw(t, "step")
	dedicated := rapid.SampledFrom([]int{0, 0, 3}).Draw(t, "etcd nodes")
	var nodes []Node
	addNodes := func(role string, count, low, high int) {
		for range count {
			member := role == cluster.RoleEtcd || role == cp && dedicated == 0
			n := newTestNode(fmt.Sprint("n", len(nodes)), role, rapid.IntRange(low, high).Draw(t, role), to, member)
			switch rapid.IntRange(0, 11).Draw(t, "kind") {
			case 10:
				n.Ready = false
			case 11:
				n.Status.Running.System, n.Desired.System = "", ""
			}
			nodes = append(nodes, n)
		}
	}
	addNodes(cp, 1, oldest, oldest)
	addNodes(cp, rapid.IntRange(0, 4).Draw(t, "further servers"), oldest, oldest+rapid.IntRange(0, 1).Draw(t, "spread"))
	addNodes(cluster.RoleEtcd, dedicated, oldest-1, oldest)
	addNodes(worker, rapid.IntRange(0, 20).Draw(t, "workers"), oldest-2, oldest)
	return rapid.Permutation(nodes).Draw(t, "order")
}

// applyBatches applies a plan's batches to nodes, and checks the version skew rules of Kubernetes and etcd after each step.
func applyBatches(t *rapid.T, nodes []Node, batches [][]Step, rollout int) {
	for _, s := range slices.Concat(batches...) {
		etcdCluster := 99
		for _, n := range nodes {
			if n.Status.Running.Etcd != "" {
				etcdCluster = min(etcdCluster, parseMinor(n.Status.Running.Etcd))
			}
		}
		if to := parseMinor(s.To.Etcd); to != 0 && to != etcdCluster && to != etcdCluster+1 {
			t.Fatalf("%s gets etcd 3.%d in a cluster of 3.%d", s.Name, to, etcdCluster)
		}
		n := &nodes[slices.IndexFunc(nodes, func(n Node) bool { return n.Name == s.Name })]
		if !n.Ready || n.Status.Running.System == "" {
			t.Fatalf("%s cannot change in place", n.Name)
		}
		previous := n.Status.Running
		previous.Proven = true
		n.Kubernetes, n.Status = s.To.Kubernetes, &slotupdate.Status{Running: slotupdate.Slot{Release: *s.To, Rollout: rollout}, Inactive: &previous}
		for _, server := range nodes {
			var unsupportedWorkerCount int
			for _, other := range nodes {
				skew := parseMinor(server.Kubernetes) - parseMinor(other.Kubernetes)
				if server.Role != cp || other.Role == cp && skew <= 1 || other.Role != cp && skew >= 0 && skew <= 3 {
					continue
				}
				// A single outdated worker does not block the API servers.
				if unsupportedWorkerCount++; other.Role != worker || other.Name == s.Name || unsupportedWorkerCount > 1 {
					t.Fatalf("after %s, %s has %s and %s has %s", s.Name, server.Name, server.Kubernetes, other.Name, other.Kubernetes)
				}
			}
		}
	}
}

func TestEveryPlanSatisfiesSkewRulesAndIsResumable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawCluster(t)
		p, err := PlanUpgrade(nodes)
		if err != nil {
			return
		}
		parallel := rapid.IntRange(0, 4).Draw(t, "parallel")
		batches, rank := p.SplitIntoBatches(parallel), 0
		for _, batch := range batches {
			for _, s := range batch {
				if cluster.GetRolloutRank(s.Role) < rank || len(batch) > 1 && s.Role != worker {
					t.Fatalf("%s is out of order, or shares its batch", s.Name)
				}
				rank = cluster.GetRolloutRank(s.Role)
			}
			if len(batch) > maxDefaultParallel || parallel > 0 && len(batch) > parallel {
				t.Fatalf("%d nodes reboot concurrently", len(batch))
			}
		}
		completedCount := rapid.IntRange(0, len(batches)).Draw(t, "interrupted after")
		applyBatches(t, nodes, batches[:completedCount], 1)
		resumed, err := PlanUpgrade(nodes)
		if err != nil {
			t.Fatalf("the second run is rejected: %v", err)
		}
		if actual, expected := len(slices.Concat(resumed.SplitIntoBatches(1)...)), len(slices.Concat(batches[completedCount:]...)); actual != expected {
			t.Fatalf("the second run has %d steps, expected %d", actual, expected)
		}
		applyBatches(t, nodes, resumed.SplitIntoBatches(parallel), 1)
		for _, n := range nodes {
			isReported := slices.Contains(p.ListNames(Wait), n.Name) || slices.Contains(p.ListNames(Replace), n.Name)
			if n.Status.Running.ID() != n.Desired.ID() && !isReported {
				t.Fatalf("%s was skipped without being reported", n.Name)
			}
		}
	})
}

func TestRollbackUndoesAnyPartOfARolloutOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawCluster(t)
		before := slices.Clone(nodes)
		p, err := PlanUpgrade(nodes)
		if err != nil {
			return
		}
		batches := p.SplitIntoBatches(0)
		applyBatches(t, nodes, batches[:rapid.IntRange(0, len(batches)).Draw(t, "interrupted after")], 1)
		rollback, err := PlanRollback(nodes, 1)
		if err != nil {
			if slices.ContainsFunc(nodes, func(n Node) bool { return n.Status.Running.Etcd != "" && n.Status.Running.Etcd != n.Desired.Etcd }) &&
				!slices.ContainsFunc(before, func(n Node) bool { return parseMinor(n.Status.Running.Etcd) > parseMinor(n.Desired.Etcd) }) {
				t.Fatalf("rejected, although etcd's upgrade is not complete: %v", err)
			}
			return
		}
		batches = rollback.SplitIntoBatches(0)
		applyBatches(t, nodes, batches[:rapid.IntRange(0, len(batches)).Draw(t, "rollback interrupted after")], 0)
		for range 2 {
			if rollback, err = PlanRollback(nodes, 1); err != nil {
				t.Fatal(err)
			}
			applyBatches(t, nodes, rollback.SplitIntoBatches(0), 0)
			for i, n := range nodes {
				if n.Status.Running.ID() != before[i].Status.Running.ID() {
					t.Fatalf("%s runs %s, expected %s", n.Name, n.Status.Running.ID(), before[i].Status.Running.ID())
				}
			}
		}
	})
}

func TestPlanUpgradeRejectsUnsafeChanges(t *testing.T) {
	moved := newTestNode("cp1", cp, 36, 37, true)
	moved.Status.Running.Immutable.EtcdDataDirectory, moved.Desired.Immutable.EtcdDataDirectory = "/var/a", "/var/b"
	for expected, nodes := range map[string][]Node{
		"would skip a minor version: upgrade the cluster to 1.36": {newTestNode("cp1", cp, 35, 37, true)},
		"only --rollback can downgrade":                           {newTestNode("cp1", cp, 36, 35, true)},
		"supports no kubelet before 1.34": {newTestNode("cp1", cp, 36, 37, true),
			{Name: "w1", Role: worker, Kubernetes: "1.33.0"}, {Name: "w2", Role: worker, Kubernetes: "1.32.0"}},
		"etcd cannot skip a minor version":               {newTestNode("cp1", cp, 38, 38, false), newTestNode("e1", cluster.RoleEtcd, 36, 38, true)},
		"the etcd data directory cannot change in place": {moved},
	} {
		if _, err := PlanUpgrade(nodes); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestRollbackIsRejectedOnlyAfterAllEtcdMembersUpgraded(t *testing.T) {
	upgraded := func(name string) Node {
		n := newTestNode(name, cp, 37, 37, true)
		n.Status.Running.Rollout, n.Status.Inactive = 1, &slotupdate.Slot{Release: newTestRelease(36, true), Proven: true}
		return n
	}
	p, err := PlanRollback([]Node{upgraded("cp1"), upgraded("cp2"), newTestNode("cp3", cp, 36, 37, true)}, 1)
	if actual := p.ListNames(RollBack); err != nil || !slices.Equal(actual, []string{"cp2", "cp1"}) {
		t.Errorf("got %v, %v; expected [cp2 cp1]", actual, err)
	}
	if _, err := PlanRollback([]Node{upgraded("cp1"), upgraded("cp2"), upgraded("cp3")}, 1); err == nil || !strings.Contains(err.Error(), "converted its data") {
		t.Errorf("got %v, expected an error about converted data", err)
	}
}

func TestRollbackNeverSelectsFailedSlot(t *testing.T) {
	n := newTestNode("w1", worker, 36, 36, false)
	n.Status.Running.Rollout, n.Status.Inactive = 1, &slotupdate.Slot{Release: newTestRelease(37, false), Rollout: 2, Tried: true}
	if p, err := PlanRollback([]Node{n}, new(history).getRollbackNumber([]Node{n})); err != nil || p[0].Action != Keep {
		t.Errorf("got %+v, %v; expected the action keep", p, err)
	}
}

func TestPrintDescribesEachKindOfChange(t *testing.T) {
	stock, relabelled := newTestNode("cp2", cp, 36, 37, true), newTestNode("w2", worker, 36, 36, false)
	stock.Status.Running.System, stock.Desired.System, relabelled.Desired.Config = "", "", "other"
	p, err := PlanUpgrade([]Node{relabelled, newTestNode("w1", worker, 36, 37, false), stock, newTestNode("cp1", cp, 36, 37, true)})
	testutil.NoError(t, err)
	var actual strings.Builder
	const expected = `BATCH  NODE  ROLE           ACTION       CHANGE
1      cp1   control-plane  upgrade      Kubernetes 1.36.0 to 1.37.0; etcd 3.6.0 to 3.7.0; OS; config
       cp2   control-plane  replace      Kubernetes 1.36.0 to 1.37.0; etcd 3.6.0 to 3.7.0; config; it runs a stock OS, or runs from memory
       w1    worker         wait         Kubernetes 1.36.0 to 1.37.0; OS; config; a kubelet of 1.37 must wait for the API server of 1.36
2      w2    worker         reconfigure  config
`
	if err := p.Print(&actual, 0); err != nil || actual.String() != expected {
		t.Errorf("got %v:\n%s\nexpected:\n%s", err, &actual, expected)
	}
}
