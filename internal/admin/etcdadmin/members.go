package etcdadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
)

// State summarizes the status of a member.
type State string

// The states of a member.
const (
	Leader   State = "leader"
	Follower State = "follower"
	Learner  State = "learner"
	// Unreachable members may still be up: the API server may have no route to them.
	Unreachable State = "unreachable"
	// Absent members are in the cluster file only.
	Absent State = "absent"
)

// Member is a member of etcd, of the cluster file, or of both.
type Member struct {
	Name    string `json:"name"`
	ID      string `json:"id,omitzero"`
	PeerURL string `json:"peerURL,omitzero"`
	State   State  `json:"state"`
	Version string `json:"version,omitzero"`
	DBSize  int64  `json:"dbSize,omitzero"`
	// Quota is the limit of DBSize. etcd reports it from release 3.6.
	Quota int64 `json:"quota,omitzero"`
	// Listed reports whether the member is in the cluster file.
	Listed bool `json:"listed"`
	// Problem is an alarm, or the reason why the member is unreachable.
	Problem string `json:"problem,omitzero"`
}

// findQuorumMember queries nodes concurrently. It returns a client of the first member that confirms a quorum, and the member list.
func (c *Cluster) findQuorumMember(ctx context.Context, nodes []string) (etcd.Client, []etcd.Member, error) {
	type result struct {
		client  etcd.Client
		members []etcd.Member
		err     error
	}
	if _, err := c.api.Nodes().WithFields("metadata.name=" + nodes[0]).List(ctx); err != nil {
		return etcd.Client{}, nil, fmt.Errorf("reach the Kubernetes API, which proxies the connection to etcd and needs its quorum: %w", err)
	}
	// The slower tunnels continue to connect in the background, so that ListMembers can use them.
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(c.closeContext, cancel)
	results := make(chan result, len(nodes))
	for _, node := range nodes {
		c.workers.Go(func() {
			var r result
			if r.client, r.err = c.Connect(ctx, node); r.err == nil {
				ctx, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				r.members, r.err = r.client.ListMembers(ctx)
			}
			if r.err != nil {
				r.err = fmt.Errorf("%s: %w", node, r.err)
			}
			results <- r
		})
	}
	errs := []error{errors.New("no etcd member responds")}
	for range nodes {
		r := <-results
		if r.err == nil {
			return r.client, r.members, nil
		}
		errs = append(errs, r.err)
	}
	return etcd.Client{}, nil, errors.Join(errs...)
}

// ListMembers returns every member and its state, sorted by name.
func (c *Cluster) ListMembers(ctx context.Context) ([]Member, error) {
	_, etcdMembers, err := c.findQuorumMember(ctx, c.configuredNames)
	if err != nil {
		return nil, err
	}
	members := make([]Member, len(etcdMembers))
	var wg sync.WaitGroup
	for i, e := range etcdMembers {
		wg.Go(func() { members[i] = c.describeMember(ctx, e) })
	}
	wg.Wait()
	for _, name := range c.configuredNames {
		if !slices.ContainsFunc(etcdMembers, func(e etcd.Member) bool { return e.Name == name }) {
			members = append(members, Member{Name: name, State: Absent, Listed: true})
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members, nil
}

func (c *Cluster) describeMember(ctx context.Context, e etcd.Member) Member {
	m := Member{Name: e.Name, ID: e.ID.String(), PeerURL: strings.Join(e.PeerURLs, ","), State: Unreachable, Listed: slices.Contains(c.configuredNames, e.Name)}
	if e.Name == "" {
		m.Problem = "it has never started"
		return m
	}
	var status etcd.Status
	client, err := c.Connect(ctx, e.Name)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		status, err = client.GetStatus(ctx)
	}
	switch {
	case err != nil:
		m.Problem = err.Error()
		return m
	case e.IsLearner:
		m.State = Learner
	case status.Leader == e.ID:
		m.State = Leader
	default:
		m.State = Follower
	}
	m.Version, m.DBSize, m.Quota, m.Problem = status.Version, status.DBSize, status.DBSizeQuota, strings.Join(status.Errors, "; ")
	return m
}

// snapshotPattern is the .gitignore pattern of the names that end in etcd.SnapshotSuffix.
const snapshotPattern = "/*-????????T??????Z.db"

// SaveSnapshot writes a new file that contains every write acknowledged so far, and returns its size.
func (c *Cluster) SaveSnapshot(ctx context.Context, path string) (int64, error) {
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		return 0, cmp.Or(err, fmt.Errorf("%s exists, and a snapshot never replaces a file", path))
	}
	if err := gitignore.IgnorePath(c.projectDir, path, atomicfile.TempPattern, snapshotPattern); err != nil {
		return 0, err
	}
	f, err := atomicfile.Create(path, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Discard()
	client, _, err := c.findQuorumMember(ctx, c.configuredNames)
	if err != nil {
		return 0, err
	}
	if err := client.WriteSnapshot(ctx, f); err != nil {
		return 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), f.Commit()
}

// RemoveMember removes the member with the given name or ID, and returns the number of remaining voting members.
func (c *Cluster) RemoveMember(ctx context.Context, name string) (voterCount int, err error) {
	others := slices.DeleteFunc(slices.Clone(c.configuredNames), func(listed string) bool { return listed == name })
	if len(others) == 0 {
		return 0, fmt.Errorf("%s is the only etcd member in the cluster file", name)
	}
	client, members, err := c.findQuorumMember(ctx, others)
	if err != nil {
		return 0, err
	}
	var target etcd.ID
	var names []string
	for _, e := range members {
		names = append(names, cmp.Or(e.Name, e.ID.String()))
		if name != "" && e.Name == name || e.ID.String() == name {
			target = e.ID
		} else if !e.IsLearner {
			voterCount++
		}
	}
	if target == 0 {
		return 0, fmt.Errorf("etcd has no member %q; it has %s", name, strings.Join(names, ", "))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := client.RemoveMember(ctx, target); err != nil {
		return 0, fmt.Errorf("remove %s, which etcd allows only if the remaining members have a quorum: %w", name, err)
	}
	return voterCount, nil
}
