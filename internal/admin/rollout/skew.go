package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

// maxKubeletSkew is the maximum number of minor versions that a kubelet may be behind an API server.
const maxKubeletSkew = 3

// minBlockingWorkers is how many workers must report an unsupported kubelet, or fail, to stop other nodes.
// The report of a single worker may be forged.
const minBlockingWorkers = 2

// getReportWeight returns how much a node's reported kubelet release counts towards minBlockingWorkers.
func getReportWeight(n Node) int {
	switch {
	case n.isMember():
		return minBlockingWorkers
	case n.Unverified:
		return 0
	}
	return 1
}

// parseMinor returns y of a version x.y.z, or 0.
func parseMinor(release string) int {
	_, rest, _ := strings.Cut(release, ".")
	text, _, _ := strings.Cut(rest, ".")
	n, _ := strconv.Atoi(text)
	return n
}

// checkAPIServerVersion rejects a step that downgrades an API server's minor version, skips one, or exceeds the supported skew to
// a kubelet.
func (p Plan) checkAPIServerVersion(s Step) error {
	if s.Role != cluster.RoleControlPlane {
		return nil
	}
	to := parseMinor(s.To.Kubernetes)
	var outdatedNames []string
	var outdatedWeight int
	for _, other := range p {
		from := parseMinor(other.Kubernetes)
		switch isServer := other.Role == cluster.RoleControlPlane; {
		case from == 0:
		case isServer && to < from:
			return fmt.Errorf("%s runs Kubernetes %s, and the cluster file specifies %s: only --rollback can downgrade a minor version",
				other.Name, other.Kubernetes, s.To.Kubernetes)
		case isServer && to > from+1:
			return fmt.Errorf("%s runs Kubernetes %s, and %s would skip a minor version: upgrade the cluster to 1.%d first",
				other.Name, other.Kubernetes, s.To.Kubernetes, from+1)
		case to > from+maxKubeletSkew && !other.Unverified:
			outdatedNames, outdatedWeight = append(outdatedNames, other.Name), outdatedWeight+getReportWeight(other.Node)
		}
	}
	if outdatedWeight >= minBlockingWorkers {
		return fmt.Errorf("an API server of %s supports no kubelet before 1.%d: first upgrade or remove %s",
			s.To.Kubernetes, to-maxKubeletSkew, strings.Join(outdatedNames, ", "))
	}
	return nil
}

// checkEtcdVersion rejects a step that downgrades a member below the cluster version, which is that of the oldest member, or
// upgrades it more than one minor version beyond that.
func (p Plan) checkEtcdVersion(s Step) error {
	if s.To.Etcd == "" || !s.isMember() {
		return nil
	}
	var oldest string
	for _, other := range p {
		if other.Status == nil || !other.isMember() {
			continue
		}
		if version := other.Status.Running.Etcd; version != "" && (oldest == "" || parseMinor(version) < parseMinor(oldest)) {
			oldest = version
		}
	}
	switch to, from := parseMinor(s.To.Etcd), parseMinor(oldest); {
	case oldest == "":
	case to < from:
		return fmt.Errorf("%s cannot downgrade to etcd %s: every member has reached 3.%d, and etcd has converted its data. "+
			"Restore the snapshot from before the upgrade instead", s.Name, s.To.Etcd, from)
	case to > from+1:
		return fmt.Errorf("%s cannot upgrade to etcd %s while a member runs %s: etcd cannot skip a minor version", s.Name, s.To.Etcd, oldest)
	}
	return nil
}

// versionSkew counts the API servers, and the other nodes' kubelets, by minor release. A control plane's
// kubelet connects only to the local API server.
type versionSkew struct{ servers, kubelets map[int]int }

func newVersionSkew(p Plan) versionSkew {
	s := versionSkew{map[int]int{}, map[int]int{}}
	for _, step := range p {
		s.adjustCount(step.Role, step.Kubernetes, getReportWeight(step.Node))
	}
	return s
}

func (s versionSkew) adjustCount(role, release string, change int) {
	counts := s.kubelets
	if role == cluster.RoleControlPlane {
		counts = s.servers
	}
	if m := parseMinor(release); m != 0 {
		if counts[m] += change; counts[m] == 0 {
			delete(counts, m)
		}
	}
}

// changeVersion records a node's new version, or returns an error if Kubernetes does not support the result.
func (s versionSkew) changeVersion(n Node, to string) error {
	m := parseMinor(to)
	if m == parseMinor(n.Kubernetes) {
		return nil
	}
	for _, server := range slices.Sorted(maps.Keys(s.servers)) {
		if n.Role != cluster.RoleControlPlane && !isSupportedSkew(server, m) {
			return fmt.Errorf("a kubelet of 1.%d must wait for the API server of 1.%d", m, server)
		}
		if n.Role == cluster.RoleControlPlane && max(m-server, server-m) > 1 {
			return fmt.Errorf("an API server of 1.%d must wait for the one of 1.%d", m, server)
		}
	}
	var unsupportedWeight int
	for _, kubelet := range slices.Sorted(maps.Keys(s.kubelets)) {
		if n.Role == cluster.RoleControlPlane && !isSupportedSkew(m, kubelet) {
			if unsupportedWeight += s.kubelets[kubelet]; unsupportedWeight >= minBlockingWorkers {
				return fmt.Errorf("an API server of 1.%d must wait for the kubelets of 1.%d", m, kubelet)
			}
		}
	}
	s.adjustCount(n.Role, n.Kubernetes, -getReportWeight(n))
	s.adjustCount(n.Role, to, getReportWeight(n))
	return nil
}

func isSupportedSkew(serverMinor, kubeletMinor int) bool {
	return kubeletMinor <= serverMinor && kubeletMinor >= serverMinor-maxKubeletSkew
}

// supportsKubelet reports whether every API server supports a kubelet's release. An unknown release counts as supported.
func (s versionSkew) supportsKubelet(release string) bool {
	return parseMinor(release) == 0 || !slices.ContainsFunc(slices.Collect(maps.Keys(s.servers)), func(server int) bool {
		return !isSupportedSkew(server, parseMinor(release))
	})
}
