//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/admin/etcdadmin"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// TestHA injects four faults into a cluster of three control planes while a client writes through the VIP.
func TestHA(t *testing.T) {
	c := newContainers(t, `
name: ha
kubernetes: 1.37.2
vip: 192.0.2.10
network: {nodes: 192.0.2.0/24, gateway: 192.0.2.1}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: cp2, role: control-plane, address: 192.0.2.12/24}
  - {name: cp3, role: control-plane, address: 192.0.2.13/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`)
	c.APIServers = func() []string { return []string{"192.0.2.10:6443"} }
	machines := map[string]*nspawn.Machine{}
	for _, name := range []string{"w1", "cp3", "cp2"} {
		machines[name] = c.Boot(name)
	}
	c.Expect(machines["cp2"], testutil.EventPattern(console.EtcdWaitingForPeers, "cp1 (192.0.2.11)"))
	machines["cp1"] = c.Boot("cp1")
	c.WaitReady(4)
	writes := startWriter(c)
	writes.waitForProgress("before any failure")

	leader := machines[c.waitForVoters(3).findLeader()]
	nspawn.PowerOff(leader)
	writes.waitForProgress("with the leader, " + leader.Name + ", killed")
	leader.Start()

	leader = machines[c.waitForVoters(3).findLeader()]
	leader.SetPartitioned(true)
	writes.waitForProgress("with the leader, " + leader.Name + ", partitioned")
	leader.SetPartitioned(false)

	before := c.waitForVoters(3)["cp1"].ID
	machines["cp1"].WipeDisk()
	machines["cp1"].Start()
	writes.waitForProgress("with cp1 re-imaged")
	c.Expect(machines["cp1"], etcdJoinPattern)
	if after := c.waitForVoters(3)["cp1"].ID; after == before {
		t.Errorf("cp1 rejoined with an empty disk under its old ID, %s", before)
	}

	all := slices.Collect(maps.Values(machines))
	nspawn.PowerOff(all...)
	for _, m := range all {
		m.Start()
	}
	writes.waitForProgress("after a power failure of all machines")
	c.waitForVoters(3)
	writes.verifyWrites()
	c.WaitReady(4)
	c.RunSmokeTest()
}

type etcdMembers map[string]etcdadmin.Member

func (members etcdMembers) findLeader() string {
	for name, m := range members {
		if m.State == etcdadmin.Leader {
			return name
		}
	}
	return ""
}

// waitForVoters waits until the command line shows count members, all of them healthy voters.
func (c *containerCluster) waitForVoters(count int) (members etcdMembers) {
	c.t.Helper()
	c.WaitUntil(fmt.Sprint(count, " voting etcd members"), func() error {
		out, err := c.NewCommand("etcd", "members", c.File, "--json").CombinedOutput()
		var list []etcdadmin.Member
		if err != nil || json.Unmarshal(out, &list) != nil {
			return fmt.Errorf("etcd members: %s", out)
		}
		members = etcdMembers{}
		for _, m := range list {
			if m.State == etcdadmin.Leader || m.State == etcdadmin.Follower {
				members[m.Name] = m
			}
		}
		if len(list) != count || len(members) != count || members.findLeader() == "" {
			return fmt.Errorf("the members are %+v", list)
		}
		return nil
	})
	return members
}

// writer creates ConfigMaps continuously, and records those that were acknowledged.
type writer struct {
	c    *containerCluster
	stop func()

	mu           sync.Mutex
	acknowledged []string
	lastError    error
}

func startWriter(c *containerCluster) *writer {
	ctx, cancel := context.WithCancel(c.Ctx)
	var running sync.WaitGroup
	w := &writer{c: c, stop: func() { cancel(); running.Wait() }}
	c.t.Cleanup(w.stop)
	api, err := kube.Open(c.Kubeconfig)
	c.Must(err)
	running.Go(func() {
		for i := 0; retry.Sleep(ctx, 100*time.Millisecond); i++ {
			name := fmt.Sprint("write-", i)
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			_, err := api.ConfigMaps(metav1.NamespaceDefault).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
			cancel()
			w.mu.Lock()
			if err == nil {
				w.acknowledged = append(w.acknowledged, name)
			} else {
				w.lastError = err
			}
			w.mu.Unlock()
		}
	})
	return w
}

// waitForProgress waits for twenty more acknowledged writes.
func (w *writer) waitForProgress(phase string) {
	w.c.t.Helper()
	targetCount := 0
	w.c.WaitUntil("writes "+phase, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if targetCount == 0 {
			targetCount = len(w.acknowledged) + 20
		}
		if len(w.acknowledged) < targetCount {
			return fmt.Errorf("%d of %d writes; the last failure: %w", len(w.acknowledged), targetCount, w.lastError)
		}
		return nil
	})
}

// verifyWrites stops the writer, and checks that every acknowledged write is stored.
func (w *writer) verifyWrites() {
	w.c.t.Helper()
	w.stop()
	var stored []*corev1.ConfigMap
	w.c.WaitUntil("the list of ConfigMaps", func() (err error) {
		stored, err = w.c.API().ConfigMaps(metav1.NamespaceDefault).List(w.c.Ctx)
		return err
	})
	for _, name := range w.acknowledged {
		if !slices.ContainsFunc(stored, func(m *corev1.ConfigMap) bool { return m.Name == name }) {
			w.c.t.Fatalf("the acknowledged ConfigMap %s is lost", name)
		}
	}
	w.c.Logf("all %d acknowledged writes are stored", len(w.acknowledged))
}
