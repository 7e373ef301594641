package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/admin/etcdadmin"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
)

func (r *Rollout) withEtcd(operation func(*etcdadmin.Cluster) error) error {
	etcd, err := etcdadmin.Open(r.Project, r.API)
	if err != nil {
		return err
	}
	defer func() {
		if err := etcd.Close(); err != nil {
			r.Progress.Printf("cannot delete the etcd tunnel pods, which terminate at their deadline: %v", err)
		}
	}()
	return operation(etcd)
}

// waitUntilSafeToReboot waits until the API would remain available without the control-plane or etcd machine of s. It reports whether
// that machine must keep running its previous etcd version during the trial boot.
func (r *Rollout) waitUntilSafeToReboot(ctx context.Context, s Step) (pinEtcd bool, err error) {
	r.Progress.Printf("%s: checking that it is safe to reboot", s.Name)
	err = retryWithTimeout(ctx, apiRetryTimeout, func() error {
		if s.Role == cluster.RoleControlPlane && len(r.Project.Cluster.ListNodesByRole(s.Role)) > 1 && !r.AllowOutage {
			if err := r.checkOtherControlPlaneReady(ctx, s.Name); err != nil {
				return err
			}
		}
		if !s.runsEtcd() {
			return nil
		}
		return r.withEtcd(func(etcd *etcdadmin.Cluster) error {
			members, err := etcd.ListMembers(ctx)
			if err != nil {
				return err
			}
			pinEtcd = completesMinorUpgrade(members, s)
			return checkQuorumWithout(members, s.Name, r.AllowOutage)
		})
	})
	return pinEtcd, err
}

func (r *Rollout) checkOtherControlPlaneReady(ctx context.Context, name string) error {
	servers, err := r.API.Nodes().WithLabels(kubeobject.RoleLabelPrefix + cluster.RoleControlPlane).List(ctx)
	if err == nil && !slices.ContainsFunc(servers, func(n *corev1.Node) bool {
		ready, _ := kubeobject.IsNodeReady(n)
		return ready && n.Name != name
	}) {
		return errors.New("no other control plane is Ready")
	}
	return err
}

// checkQuorumWithout returns nil if a majority of the voting members is healthy without the member name. That is impossible with
// one or two voting members, so with allowOutage they only need to be healthy.
func checkQuorumWithout(members []etcdadmin.Member, name string, allowOutage bool) error {
	var voterCount, remainingCount int
	var unhealthy []string
	for _, m := range members {
		if m.State == etcdadmin.Absent || m.State == etcdadmin.Learner {
			continue
		}
		voterCount++
		if m.State == etcdadmin.Unreachable || m.Problem != "" {
			unhealthy = append(unhealthy, fmt.Sprintf("; %s: %s", m.Name, sanitizeText(m.Problem)))
		} else if m.Name != name {
			remainingCount++
		}
	}
	if remainingCount > voterCount/2 || voterCount < 3 && allowOutage && len(unhealthy) == 0 {
		return nil
	}
	return fmt.Errorf("etcd would lose its quorum: %d of its %d voting members would remain%s", remainingCount, voterCount, strings.Join(unhealthy, ""))
}

// completesMinorUpgrade reports whether s may upgrade the last member to a new minor version of etcd. That is assumed unless
// another member reports an older version.
func completesMinorUpgrade(members []etcdadmin.Member, s Step) bool {
	to := parseMinor(s.To.Etcd)
	return to > parseMinor(s.Status.Running.Etcd) && !slices.ContainsFunc(members, func(m etcdadmin.Member) bool {
		return m.Name != s.Name && m.Version != "" && parseMinor(m.Version) < to
	})
}
