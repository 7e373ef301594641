package release

import (
	"fmt"

	"github.com/kubekiln/kubekiln/cluster"
)

// Versions lists the component versions for one Kubernetes release, each without a leading v.
type Versions struct {
	Kubernetes string
	Etcd       string
	Containerd string
	CoreDNS    string
	Pause      string
}

// The releases that every supported Kubernetes shares.
const (
	runcVersion            = "1.5.2"
	cniVersion             = "1.10.0"
	criDockerdVersion      = "0.4.9"
	networkPoliciesVersion = "0.8.0"
	nodeLocalDNSVersion    = "1.26.8"
	dnsAutoscalerVersion   = "1.8.4"
	calicoVersion          = "3.32.2"
	traefikVersion         = "3.7.1"
	ingressNginxVersion    = "1.15.1"
)

// versionsByMinor follows kubeadm's minor versions of etcd and CoreDNS, and containerd's support table.
var versionsByMinor = map[int]Versions{
	34: {Etcd: "3.6.18", Containerd: "2.1.9", CoreDNS: "1.12.1", Pause: "3.10.1"},
	35: {Etcd: "3.6.18", Containerd: "2.2.10", CoreDNS: "1.13.1", Pause: "3.10.1"},
	36: {Etcd: "3.6.18", Containerd: "2.3.7", CoreDNS: "1.14.2", Pause: "3.10.2"},
	37: {Etcd: "3.7.4", Containerd: "2.3.7", CoreDNS: "1.14.7", Pause: "3.10.2"},
}

func getVersions(kubernetes cluster.Version) (Versions, error) {
	v, ok := versionsByMinor[kubernetes.Minor]
	if !ok {
		return v, fmt.Errorf("kubernetes %s is not supported by this kubekiln", kubernetes)
	}
	v.Kubernetes = kubernetes.String()
	return v, nil
}
