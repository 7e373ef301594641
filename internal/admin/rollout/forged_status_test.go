package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func drawForgedSlot(t *rapid.T) slotupdate.Slot {
	return slotupdate.Slot{
		Release: slotupdate.Release{
			ConfigMetadata: slotupdate.ConfigMetadata{Config: "forged", Etcd: rapid.SampledFrom([]string{"", "3.1.0", "3.99.0"}).Draw(t, "etcd")},
			System:         rapid.SampledFrom([]string{"", "os36"}).Draw(t, "system"),
			Kubernetes:     rapid.SampledFrom([]string{"1.2.0", "1.36.0", "1.99.0"}).Draw(t, "kubernetes"),
			Immutable:      rapid.SampledFrom([]slotupdate.ImmutableSettings{{}, {Role: cp}, {EtcdDataDirectory: "/var/a"}}).Draw(t, "immutable"),
		},
		Rollout: rapid.SampledFrom([]int{-1, 0, 1, 2, math.MaxInt}).Draw(t, "rollout"),
		Proven:  rapid.Bool().Draw(t, "proven"),
	}
}

func getActions(p Plan) map[string]Action {
	actions := map[string]Action{}
	for _, s := range p {
		actions[s.Name] = s.Action
	}
	return actions
}

func TestWorkerReportAffectsOnlyThatWorker(t *testing.T) {
	upgraded := func(name, role string) Node {
		n := newTestNode(name, role, 36, 37, role == cp)
		n.Status.Running.Rollout, n.Status.Inactive = 1, &slotupdate.Slot{Release: newTestRelease(35, role == cp), Proven: true}
		return n
	}
	planners := map[string]func([]Node) (Plan, error){
		"upgrade":  PlanUpgrade,
		"rollback": func(nodes []Node) (Plan, error) { return PlanRollback(nodes, 1) },
	}
	for name, planner := range planners {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			validNodes := []Node{upgraded("cp1", cp), upgraded("w1", worker)}
			expected, err := planner(validNodes)
			if err != nil || len(expected.SplitIntoBatches(1)) != len(validNodes) {
				t.Fatalf("the plan without the forged report is %v, %v", expected, err)
			}
			forged := newTestNode("forged", worker, 36, 37, false)
			forged.Status = &slotupdate.Status{Running: drawForgedSlot(t), Inactive: new(drawForgedSlot(t))}
			forged.Ready, forged.Kubernetes = rapid.Bool().Draw(t, "ready"), forged.Status.Running.Kubernetes
			p, err := planner(append(validNodes, forged))
			actual := getActions(p)
			if delete(actual, forged.Name); err != nil || !maps.Equal(actual, getActions(expected)) {
				t.Fatalf("actions = %v, %v; expected %v", actual, err, getActions(expected))
			}
			if p.hasInPlaceStep(func(s Step) bool { return s.Name == forged.Name && s.runsEtcd() }) {
				t.Fatal("the worker counts as an etcd member")
			}
		}))
	}
}

func TestSingleUnsupportedKubeletIsReportedInThePlan(t *testing.T) {
	p, err := PlanUpgrade([]Node{newTestNode("cp1", cp, 36, 37, true), {Name: "w1", Role: worker, Kubernetes: "1.33.0"}})
	if err != nil || p[0].Action != Upgrade || !strings.Contains(p[1].Reason, "do not support its kubelet 1.33.0") {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestRolloutNumbers(t *testing.T) {
	forged := newTestNode("w1", worker, 36, 37, false)
	forged.Status.Running.Rollout = math.MaxInt
	for name, c := range map[string]struct {
		recorded    history
		node        Node
		nodeRollout int
		expected    int
	}{
		"a new target":                       {history{latest: 4, targetDigest: "old"}, newTestNode("w1", worker, 36, 37, false), 3, 5},
		"a stopped rollout":                  {history{latest: 4, unfinished: 4, targetDigest: "old"}, newTestNode("w1", worker, 36, 37, false), 3, 4},
		"a node that changes again":          {history{latest: 4, unfinished: 4, targetDigest: "old"}, newTestNode("w1", worker, 36, 37, false), 4, 5},
		"a node that reports an old release": {history{latest: 4, targetDigest: "new"}, forged, 4, 4},
		"a number that would overflow":       {history{}, forged, 0, maxReportedRollout + 1},
	} {
		p, err := PlanUpgrade([]Node{c.node})
		testutil.NoError(t, err)
		actual := c.recorded.startRollout(p, map[string]*nodeState{"w1": {Rollout: c.nodeRollout}}, "new")
		if rollback := c.recorded.getRollbackNumber([]Node{forged}); actual != c.expected || rollback != c.expected {
			t.Errorf("%s: the rollout is %d and a rollback undoes %d, expected %d", name, actual, rollback, c.expected)
		}
	}
}

func TestFailuresThatStopARollout(t *testing.T) {
	errTrial := errors.New("the trial failed")
	for name, c := range map[string]struct {
		failures        map[string]error
		expectedUpdates int
		expectedError   string
	}{
		"one worker":                 {map[string]error{"w1": errTrial}, 6, ""},
		"nodes without a credential": {map[string]error{"cp1": errWrongCredential, "w1": errWrongCredential, "w2": errWrongCredential}, 6, ""},
		"two workers":                {map[string]error{"w1": errTrial, "w2": errTrial}, 3, "2 workers have failed"},
		"a control plane":            {map[string]error{"cp1": errTrial}, 1, "cp1: the trial failed"},
	} {
		nodes := []Node{newTestNode("cp1", cp, 36, 37, true)}
		for index := range 5 {
			nodes = append(nodes, newTestNode(fmt.Sprint("w", index+1), worker, 36, 37, false))
		}
		p, err := PlanUpgrade(nodes)
		testutil.NoError(t, err)
		var updateCount atomic.Int32
		r := &Rollout{failures: map[string]error{}}
		changedCount, err := r.runBatches(t.Context(), p.SplitIntoBatches(4), func(_ context.Context, s Step) error {
			updateCount.Add(1)
			return c.failures[s.Name]
		})
		if int(updateCount.Load()) != c.expectedUpdates || (err == nil) != (c.expectedError == "") || !strings.Contains(fmt.Sprint(err), c.expectedError) {
			t.Errorf("%s: %d nodes were updated, with the error %v", name, updateCount.Load(), err)
		}
		if err == nil && (changedCount != len(nodes)-len(c.failures) || len(r.failures) != len(c.failures)) {
			t.Errorf("%s: %d nodes changed, and the failures are %v", name, changedCount, r.failures)
		}
	}
}
