// Package etcdmember runs alongside etcd on each member. It determines how etcd starts, promotes a learner
// to a voter, fences a second cluster, and starts the loops of its subpackages. docs/etcd.md describes the protocol.
package etcdmember

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/admission"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/backup"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/maintenance"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	requestTimeout = 4 * time.Second
	activeInterval = 400 * time.Millisecond
	// A voter's polling interval is idleInterval plus latencyFactor times the duration of the last iteration, up to maxIdleInterval.
	idleInterval    = 10 * time.Second
	latencyFactor   = 4
	maxIdleInterval = 30 * time.Second
	// maxIgnoredTimeouts is the number of consecutive iterations in which a voter's etcd may time out without a console line.
	maxIgnoredTimeouts = 2
)

type member struct {
	*config.Etcd
	self    config.Member
	envFile string
	client  *http.Client
	// queryPeer requests a peer's status.
	queryPeer func(context.Context, config.Member) (memberStatus, error)
	// publishedStatus is the status that this member serves to its peers.
	publishedStatus atomic.Pointer[memberStatus]
	// lastStatusLine is the last line that was logged to the console.
	lastStatusLine string
	// wasVoter is the result of the previous iteration.
	wasVoter bool
	// timeoutCount is the number of consecutive iterations in which a query of the local etcd timed out.
	timeoutCount int
	maintainer   *maintenance.Maintainer

	root       host.Root
	admissions *admission.Handler
	// history is the content of historyFile, and historyErr is set while that file is unreadable.
	history    history
	historyErr error
	// announceTargets is the result of listPeers, for the announcement goroutine.
	announceTargets atomic.Pointer[[]config.Member]
	// discoveryEnd is the end of the discoveryPeriod.
	discoveryEnd time.Time
	// removed is set while a quorum is known not to list this member.
	removed atomic.Bool
	// etcdStopped is set once enforceFence has stopped etcd.
	etcdStopped bool
	// fetchedChecksum is the checksum of the snapshot that this process has fetched.
	fetchedChecksum string
}

// Run reconciles the member and serves its status to peers until ctx is canceled. It notifies systemd
// when etcd may start.
func Run(ctx context.Context, n *config.Node) error {
	if n.Etcd == nil || n.Credentials == nil {
		return errors.New("the node config has no etcd section or no credentials")
	}
	i := slices.IndexFunc(n.Etcd.Members, func(p config.Member) bool { return p.Name == n.Name })
	if i < 0 {
		return fmt.Errorf("the node config does not list %s among the etcd members", n.Name)
	}
	tlsConfig, err := loadMutualTLSConfig(n.Credentials.Directory, pki.EtcdPeer)
	if err != nil {
		return err
	}
	m := &member{Etcd: n.Etcd, self: n.Etcd.Members[i], envFile: config.EtcdEnvFile, root: "/"}
	m.admissions = admission.NewHandler(m.root, m.Members)
	m.loadHistory()
	m.client, m.queryPeer = newHTTPClient(tlsConfig), m.queryPeerOverTLS
	m.maintainer = maintenance.New(m.Etcd, m.getEtcdClient(m.self))

	// etcd cannot start without its environment file, so until then this process has exclusive access to the data directory.
	if _, err := os.Stat(m.envFile); errors.Is(err, os.ErrNotExist) {
		if err := m.removeEmptyWAL(); err != nil {
			m.logError(err)
		}
	}
	server, err := m.startServer(tlsConfig)
	if err != nil {
		return err
	}
	defer server.Close()
	m.discoveryEnd = time.Now().Add(discoveryPeriod)
	go admission.RunAnnouncements(ctx, tlsConfig, m.getAnnouncement)
	go m.maintainer.Run(ctx)
	go backup.Run(ctx, m.Etcd, n.Cluster+"-"+n.Name+"-", m.maintainer.WriteSnapshot)
	for {
		if !retry.Sleep(ctx, m.runIteration(ctx)) {
			return nil
		}
	}
}

// runIteration reconciles the member once, logs the error, and returns the interval until the next iteration.
func (m *member) runIteration(ctx context.Context) time.Duration {
	start := time.Now()
	isVoter, err := m.reconcile(ctx)
	if err != nil && ctx.Err() == nil {
		m.logError(err)
	}
	m.wasVoter = isVoter
	if !isVoter {
		return activeInterval
	}
	return min(idleInterval+latencyFactor*time.Since(start), maxIdleInterval)
}

// reconcile runs one iteration, based on the state on disk and the peers' statuses. It can be interrupted at
// any point and retried. It reports whether etcd was a serving voter when it last responded; its error is for the console.
func (m *member) reconcile(ctx context.Context) (isVoter bool, err error) {
	diskState, err := m.loadBootstrapState()
	if err != nil {
		return false, err
	}
	hasWALEntries, err := m.hasWALEntries()
	if err != nil {
		return false, err
	}
	if err := m.enforceFence(ctx); err != nil {
		return false, err
	}
	m.etcdStopped = false
	if !hasWALEntries && !diskState.Served && diskState.Bootstrap == nil {
		m.removed.Store(false)
		if err := m.reconcileBlankMember(ctx, diskState); err != nil || diskState.Bootstrap == nil {
			return false, err
		}
	}
	m.history.HadData = true
	if diskState.Bootstrap != nil && diskState.Bootstrap.RestoreID != "" {
		m.history.AppliedRestore = diskState.Bootstrap.RestoreID
	}
	// A failed write, as on a full disk, must not keep etcd from starting with existing data.
	historyErr := m.saveHistory()
	m.publishState(diskState, stateHasData)
	switch {
	case hasWALEntries:
		// If the WAL is deleted, these settings make etcd fail instead of starting with no data under its old ID.
		if err := m.allowEtcdStart(initialClusterSettings{members: []string{formatMemberEntry(m.self)}}); err != nil {
			return false, err
		}
		isVoter, err := m.reconcileMember(ctx, diskState)
		return isVoter, cmp.Or(err, historyErr)
	case diskState.Served:
		return false, etcdlog.Errorf(console.EtcdWALMissing, "the write-ahead log in %s is missing. "+
			"If the other members have a quorum, re-image this machine to rejoin. "+
			"Otherwise keep that directory, because its database may be the only copy of the data", m.DataDir)
	case historyErr != nil:
		return false, historyErr
	default:
		return false, m.bootstrapCluster(ctx, diskState.Bootstrap)
	}
}

// allowEtcdStart writes s to etcd's environment file and notifies systemd of readiness.
func (m *member) allowEtcdStart(s initialClusterSettings) error {
	if err := s.writeEnvFile(m.envFile); err != nil {
		return err
	}
	_, err := daemon.SdNotify(false, daemon.SdNotifyReady)
	return err
}

func (m *member) logError(err error) {
	m.logStatus(etcdlog.GetCode(err, console.EtcdReconcileFailed), "%v", err)
}

// logStatus writes a line to the console, unless it equals the previous line.
func (m *member) logStatus(code console.Code, format string, args ...any) {
	if line := fmt.Sprintf(format, args...); line != m.lastStatusLine {
		m.lastStatusLine = line
		etcdlog.Printf(code, "%s", line)
		_, _ = daemon.SdNotify(false, "STATUS="+line) // The line is already logged.
	}
}

func (m *member) getEtcdClient(p config.Member) etcd.Client {
	return etcd.Client{URL: etcd.FormatURL(p.Addresses[0], config.EtcdClientPort), HTTP: m.client}
}

func formatPeerURL(p config.Member) string {
	return etcd.FormatURL(p.Addresses[0], config.EtcdPeerPort)
}
