//go:build e2e

package etcdmember

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

var (
	sequenceCount = flag.Int("sequences", 50, "number of sequences that TestEtcdSequences runs")
	firstSeed     = flag.Int("first-seed", 1, "seed of the first sequence")
	concurrency   = flag.Int("at-once", 3, "number of sequences that run concurrently")
)

// TestEtcdSequences starts, kills, wipes and partitions members at random, and grows and shrinks the
// member list while the other members keep their old configs. A seed determines the events and the delays
// between them, but not etcd's progress during those delays.
func TestEtcdSequences(t *testing.T) {
	var group errgroup.Group
	group.SetLimit(*concurrency)
	for seed := *firstSeed; seed < *firstSeed+*sequenceCount; seed++ {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runSequence(t, uint64(seed)) })
			return nil
		})
	}
	testutil.NoError(t, group.Wait())
}

// clusterModel is the expected cluster state, which the test tracks without reading any disk.
type clusterModel struct {
	*fixture
	// members are the machines in the cluster file.
	members []*fixtureMachine
	// firstConfig is the config with which each member was first imaged.
	firstConfig map[*fixtureMachine][]config.Member
	// voterCount is the number of members when the cluster last converged, or 0 if it has not yet.
	voterCount int
	// booted machines have run since they were last wiped.
	booted map[*fixtureMachine]bool
	// served machines have responded to a read as members since they were last wiped.
	served map[*fixtureMachine]bool
	// lost machines were wiped, or had their data directory emptied, since the cluster last converged.
	lost map[*fixtureMachine]bool
	// canaries maps each acknowledged key to the members that were not wiped since they may have had
	// it. Emptying a data directory does not permit the loss of a key.
	canaries   map[string]map[*fixtureMachine]bool
	writeCount int
}

const machineCount = 5

var sequenceEvents = []string{
	"start", "start", "start all", "kill", "kill", "kill all", "wipe", "re-image", "partition", "partition", "heal", "converge",
	"grow", "grow", "shrink", "shrink", "empty data directory", "empty data directory", "re-image from first config",
}

func runSequence(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &clusterModel{
		fixture: newFixture(t, machineCount), firstConfig: map[*fixtureMachine][]config.Member{}, canaries: map[string]map[*fixtureMachine]bool{},
		booted: map[*fixtureMachine]bool{}, served: map[*fixtureMachine]bool{}, lost: map[*fixtureMachine]bool{},
	}
	size := []int{5, 3, 1, 3, 1}[seed%5]
	s.members = slices.Clone(s.machines[:size])
	for _, m := range s.members {
		m.config = s.getCurrentConfig()
		s.firstConfig[m] = m.config
	}
	// A single member is scaled to three. Half of the other sequences start on a converged cluster, and the rest during bootstrap.
	switch {
	case size == 1:
		s.addMember()
		s.addMember()
		s.healAndConverge()
	case seed%2 == 0:
		s.healAndConverge()
	default:
		for _, i := range random.Perm(size) {
			s.bootMachines(s.machines[i])
		}
	}
	for range 10 {
		time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
		m := s.members[random.IntN(len(s.members))]
		event := sequenceEvents[random.IntN(len(sequenceEvents))]
		t.Log(event, m.Name)
		switch event {
		case "start":
			s.bootMachines(m)
		case "start all":
			// This includes removed members, which keep their data and their config.
			s.bootMachines(slices.DeleteFunc(slices.Clone(s.machines), func(m *fixtureMachine) bool { return !s.booted[m] })...)
			s.bootMachines(s.members...)
		case "kill":
			s.killMachines(m)
		case "kill all":
			s.killMachines(s.machines...)
		case "wipe":
			s.reimageMachine(m)
		case "re-image":
			s.reimageMachine(m)
			s.bootMachines(m)
		case "partition", "heal":
			if m.process != nil {
				m.host.SetPartitioned(event == "partition")
			}
		case "converge":
			s.healAndConverge()
		case "grow":
			s.addMember()
		case "shrink":
			s.removeMember(m)
		case "empty data directory":
			s.loseDataDirectory(m)
		case "re-image from first config":
			s.reimageFromFirstConfig(m)
		}
		s.probeMembers()
	}
	if !s.healAndConverge() {
		// A quorum may not have survived. Wait long enough to detect a second cluster.
		time.Sleep(discoveryPeriod)
		for range 4 {
			time.Sleep(time.Second)
			s.probeMembers()
		}
	}
	t.Logf("%d acknowledged canaries must still exist", len(s.canaries))
}

func (s *clusterModel) getCurrentConfig() []config.Member {
	var members []config.Member
	for _, m := range s.machines {
		if slices.Contains(s.members, m) {
			members = append(members, m.Member)
		}
	}
	return members
}

func (s *clusterModel) bootMachines(machines ...*fixtureMachine) {
	s.startMachines(machines...)
	for _, m := range machines {
		s.booted[m] = true
	}
}

// reimageMachine erases the machine's entire disk and assigns it the current config.
func (s *clusterModel) reimageMachine(m *fixtureMachine) {
	s.wipeDisks(m)
	m.config = s.getCurrentConfig()
	delete(s.booted, m)
	s.lost[m] = true
	if len(s.booted) == 0 {
		clear(s.lost)
		s.voterCount = 0
	}
	s.removeCanaryHolder(m)
}

func (s *clusterModel) removeCanaryHolder(m *fixtureMachine) {
	delete(s.served, m)
	for key, holders := range s.canaries {
		if delete(holders, m); len(holders) == 0 {
			delete(s.canaries, key)
		}
	}
}

// addMember boots a new member, and does not wait for it to join. No other config changes.
func (s *clusterModel) addMember() {
	index := slices.IndexFunc(s.machines, func(m *fixtureMachine) bool { return !slices.Contains(s.members, m) })
	if index < 0 || !s.healAndConverge() {
		return
	}
	m := s.machines[index]
	s.members = append(s.members, m)
	s.reimageMachine(m)
	delete(s.lost, m)
	s.firstConfig[m] = m.config
	s.bootMachines(m)
	s.Log("added", m.Name)
}

// removeMember does what kubekiln etcd remove does. The machine keeps running, and no config changes.
func (s *clusterModel) removeMember(m *fixtureMachine) {
	if len(s.members) == 1 || !s.healAndConverge() {
		return
	}
	s.members = slices.DeleteFunc(s.members, func(other *fixtureMachine) bool { return other == m })
	s.waitUntil(func() error {
		ctx, cancel := context.WithTimeout(s.Context(), 2*requestTimeout)
		defer cancel()
		members, err := s.members[0].client.ListMembers(ctx)
		if index := slices.IndexFunc(members, func(e etcd.Member) bool { return e.Name == m.Name }); index >= 0 {
			return s.members[0].client.RemoveMember(ctx, members[index].ID)
		}
		return err
	})
	s.voterCount = len(s.members)
	s.removeCanaryHolder(m)
	s.Log("removed", m.Name)
}

// loseDataDirectory reboots a member with an empty data directory, and with its config and state directory.
func (s *clusterModel) loseDataDirectory(m *fixtureMachine) {
	s.emptyDataDirectory(m)
	s.lost[m] = true
	if s.voterCount == 0 {
		// If this was the only member that had bootstrapped, it now keeps the others from bootstrapping.
		for _, other := range s.members {
			s.lost[other] = true
		}
	}
	s.bootMachines(m)
}

// reimageFromFirstConfig erases an entire disk while the other members can reach the machine. If none
// can, the boot is indistinguishable from the first one; TestSecondClusterIsFenced covers that case.
func (s *clusterModel) reimageFromFirstConfig(m *fixtureMachine) {
	if len(s.members) < 3 || !s.healAndConverge() {
		return
	}
	s.reimageMachine(m)
	m.config = s.firstConfig[m]
	s.bootMachines(m)
	s.waitUntil(func() error {
		if s.probeMembers(); !s.served[m] {
			return fmt.Errorf("%s does not serve", m.Name)
		}
		return nil
	})
	s.Logf("%s rejoined with a config of %d members", m.Name, len(m.config))
}

// healAndConverge starts and reconnects every member. If a quorum kept its data, the cluster must converge.
func (s *clusterModel) healAndConverge() bool {
	s.bootMachines(s.members...)
	for _, m := range s.members {
		m.host.SetPartitioned(false)
	}
	if 2*len(s.lost) >= cmp.Or(s.voterCount, len(s.members)) {
		s.Log("a quorum may not have retained its data")
		return false
	}
	s.waitForConvergence(s.members...)
	clear(s.lost)
	s.voterCount = len(s.members)
	s.waitUntil(func() error {
		if serving, acknowledged := s.probeMembers(); serving < len(s.members) || acknowledged == 0 {
			return fmt.Errorf("%d members serve, and %d acknowledged a write", serving, acknowledged)
		}
		return nil
	})
	return true
}

// probeMembers reads from every running member, which must have all canaries if it responds, and writes a new one.
func (s *clusterModel) probeMembers() (serving, acknowledged int) {
	type result struct {
		keys           []string
		canary         string
		served, stored bool
	}
	results := make([]result, len(s.machines))
	var wg sync.WaitGroup
	for i, m := range s.machines {
		if m.process == nil {
			continue
		}
		s.writeCount++
		results[i].canary = fmt.Sprint("canary", s.writeCount)
		wg.Go(func() {
			r := &results[i]
			var err error
			r.keys, _, err = m.listKeys()
			r.served = err == nil
			r.stored = r.served && m.putKey(r.canary) == nil
		})
	}
	wg.Wait()
	for i, m := range s.machines {
		if !results[i].served {
			continue
		}
		isMember := slices.Contains(s.members, m)
		if isMember {
			serving++
			s.served[m] = true
		}
		for key, holders := range s.canaries {
			if !slices.Contains(results[i].keys, key) {
				s.Fatalf("%s is missing the acknowledged key %s; it serves %q", m.Name, key, results[i].keys)
			}
			if isMember {
				holders[m] = true
			}
		}
	}
	for _, r := range results {
		if r.stored && len(s.served) > 0 {
			acknowledged++
			s.canaries[r.canary] = maps.Clone(s.served)
		}
	}
	return serving, acknowledged
}
