package etcdmember

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const systemctlTimeout = time.Minute

// getFencePath returns the marker that keeps etcd stopped. Emptying the data directory removes it.
func (m *member) getFencePath() string { return filepath.Join(m.memberDir(), "fenced") }

// detectSecondCluster fences this member if one of the peers, which are not in its cluster, has a
// quorum that lists this machine under another member ID. That happens when a machine is re-imaged
// from an outdated config while no newer member can reach it. The condition is never true for the
// original cluster, because the second cluster does not list the original's other members.
func (m *member) detectSecondCluster(ctx context.Context, id etcd.ID, peers []config.Member) error {
	for _, p := range peers {
		q, err := m.findQuorum(ctx, []peer{{Member: p}})
		if err != nil {
			continue // A removed member has no quorum. Any other peer repeats its announcement.
		}
		if !q.hasMember(id) && slices.ContainsFunc(q.members, m.isSelf) {
			return errors.Join(atomicfile.Write(m.getFencePath(), nil, 0o600), m.recordPeers([]config.Member{p}))
		}
	}
	return nil
}

// enforceFence stops etcd and returns an error if this member is fenced. The data is kept.
func (m *member) enforceFence(ctx context.Context) error {
	if _, err := os.Stat(m.getFencePath()); err != nil {
		return ignoreNotExist(err)
	}
	// Keep the published state out of stateHasData, so that no blank member joins this cluster.
	m.publishedStatus.Store(&memberStatus{Name: m.self.Name, State: stateJoining, RejectionReason: "its etcd is fenced"})
	if !m.etcdStopped {
		// etcd.service fails to start without its environment file, and systemd retries until there is one.
		if err := ignoreNotExist(os.Remove(m.envFile)); err != nil {
			return fmt.Errorf("stop etcd: %w", err)
		}
		if _, err := command.Run(ctx, systemctlTimeout, []string{"systemctl", "--no-block", "try-restart", "etcd.service"}); err != nil {
			return fmt.Errorf("stop etcd: %w", err)
		}
		m.etcdStopped = true
	}
	return etcdlog.Errorf(console.EtcdFenced,
		"fenced: this machine bootstrapped a second cluster, and the original cluster still lists it as a member. "+
			"%s may have the only copy of anything written to the second cluster. To join the original, back up that directory and re-image this machine. "+
			"To keep the second cluster, power off the original and delete the file %s", m.DataDir, m.getFencePath())
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
