package agent

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/host"
)

const (
	probeTimeout = time.Second
	// probeInterval is how long a probe result stays valid while the API is reachable and its Nodes are unchanged.
	probeInterval = time.Minute
)

// apiServers maintains the control plane's entries in /etc/hosts. Clients try them in order and have a long connect
// timeout, so reachable servers are listed first.
type apiServers struct {
	root       host.Root
	configured []netip.Addr
	port       string

	registered []netip.Addr
	probedAt   time.Time
}

// syncHostsFile uses nodes if current is true. Otherwise it probes every API server address that was ever recorded.
func (s *apiServers) syncHostsFile(ctx context.Context, nodes []*corev1.Node, current bool) error {
	var registered []netip.Addr
	for _, node := range nodes {
		ips := kubeobject.InternalIPs(node)
		i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == s.configured[0].Is4() })
		if current && i >= 0 && kubeobject.HasRole(node, cluster.RoleControlPlane) {
			registered = append(registered, ips[i])
		}
	}
	if len(registered) > 0 {
		if slices.Equal(registered, s.registered) && time.Since(s.probedAt) < probeInterval {
			return nil
		}
		if err := s.root.StoreAPIServers(registered); err != nil {
			return err
		}
	}
	recorded, err := s.root.LoadAPIServers(s.configured)
	if err != nil {
		return err
	}
	listed, unreachable := s.probeServers(ctx, recorded)
	for _, server := range unreachable {
		if len(registered) == 0 || slices.Contains(registered, server) {
			listed = append(listed, server)
		}
	}
	if err := s.root.WriteAPIServerHosts(listed); err != nil {
		return err
	}
	s.registered, s.probedAt = registered, time.Now()
	return nil
}

func (s *apiServers) probeServers(ctx context.Context, servers []netip.Addr) (reachable, unreachable []netip.Addr) {
	isReachable := make([]bool, len(servers))
	dialer := net.Dialer{Timeout: probeTimeout}
	var probes sync.WaitGroup
	for i, server := range servers {
		probes.Go(func() {
			if conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(server.String(), s.port)); err == nil {
				isReachable[i] = conn.Close() == nil
			}
		})
	}
	probes.Wait()
	for i, server := range servers {
		if isReachable[i] {
			reachable = append(reachable, server)
		} else {
			unreachable = append(unreachable, server)
		}
	}
	return reachable, unreachable
}
