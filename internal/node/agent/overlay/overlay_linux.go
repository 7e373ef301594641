package overlay

import (
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// resyncInterval is the interval at which the kernel's state is reconciled even if no Node has changed.
const resyncInterval = 20 * time.Second

// Network is the pod network of one node.
type Network struct {
	Root   host.Root
	Config *config.Node
	// Name is the node's name.
	Name string

	applied   []endpoint
	appliedAt time.Time
}

// Sync reconciles the kernel's state and the CNI configuration with nodes. It does nothing until this node has a pod
// range.
func (n *Network) Sync(nodes []*corev1.Node) error {
	local, peers, ok := computePeers(n.Name, n.Config.PodRanges, nodes)
	endpoints := append([]endpoint{local}, peers...)
	if !ok || reflect.DeepEqual(endpoints, n.applied) && time.Since(n.appliedAt) < resyncInterval {
		return nil
	}
	n.applied = nil
	device, err := ensureDevice(local)
	if err != nil {
		return fmt.Errorf("set up %s: %w", config.OverlayDevice, err)
	}
	// A peer that cannot be routed must not prevent this node's pods from starting.
	routeErr := syncRoutes(device, local, peers, n.Config.ServiceRanges)
	cniConfig, err := renderCNIConfig(local.pods, device.MTU, n.Root.Path(leaseDir))
	if err != nil {
		return fmt.Errorf("encode %s: %w", cniFile, err)
	}
	if err := n.Root.Update(machine.File{Path: cniFile, Content: cniConfig, Mode: 0o600}); err != nil {
		return err
	}
	if routeErr != nil {
		return fmt.Errorf("route over %s: %w", config.OverlayDevice, routeErr)
	}
	n.applied, n.appliedAt = endpoints, time.Now()
	return nil
}
