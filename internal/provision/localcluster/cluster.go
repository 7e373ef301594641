// Package localcluster runs a cluster's machines on the local host, as QEMU guests on a private network
// that has the cluster's addresses.
package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/provision/vnet"
)

// DiskSize is the size of a machine's sparse disk, in bytes.
const DiskSize = 16 << 30

// defaultMemory is in MiB, for a machine that AddMachine returns.
const defaultMemory = 2048

// Options configures the console logs, the CPU count and DHCP.
type Options struct {
	// LogDirectory is the directory in which a <name>.log is written for each machine. The default is a temporary directory.
	LogDirectory string
	// OnLine is called with each line of each console.
	OnLine func(vm *qemu.VM, line string)
	// CPUs replaces the default for every machine.
	CPUs int
	// NoDHCP disables the built-in DHCP server, so that another one can assign the addresses.
	NoDHCP bool
}

// Cluster is a local cluster: a private network and the VMs on it.
type Cluster struct {
	Net *vnet.Network
	// ServerURL is the loopback URL that is forwarded to a reachable control plane.
	ServerURL string
	// Dir is a private directory that Close removes.
	Dir string

	options Options
	layout  *networkLayout
	apiPort uint16
	stop    context.CancelFunc

	mu         sync.Mutex
	machines   []*Machine
	apiServers []string
}

// Machine is a VM and its switch port.
type Machine struct {
	*qemu.VM
	Port *vnet.Port
	// Leases are the addresses that DHCP assigns to it.
	Leases []netip.Addr
	log    *os.File
}

// New returns a local cluster without machines. The caller must Close it.
func New(c *cluster.Cluster, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "kubekiln-")
	if err != nil {
		return nil, fmt.Errorf("create a directory for the VMs: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	lc := &Cluster{Dir: dir, options: options, layout: newNetworkLayout(c), apiPort: uint16(c.ControlPlane.APIServer.Port), stop: stop}
	lc.layout.Dir, lc.options.LogDirectory = dir, cmp.Or(options.LogDirectory, dir)
	if err := errors.Join(os.MkdirAll(lc.options.LogDirectory, 0o700), lc.startNetwork(ctx)); err != nil {
		return nil, errors.Join(err, lc.Close())
	}
	return lc, nil
}

func (lc *Cluster) startNetwork(ctx context.Context) (err error) {
	if lc.Net, err = vnet.New(ctx, lc.layout.Config); err != nil {
		return err
	}
	apiServers := func() []string {
		lc.mu.Lock()
		defer lc.mu.Unlock()
		return lc.apiServers
	}
	loopback, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("forward the API: %w", err)
	}
	lc.ServerURL = "https://" + loopback.Addr().String()
	lc.Net.Forward(loopback, lc.Net.Dial, apiServers)
	if lc.layout.loadBalancer.IsValid() {
		balancer, err := lc.Net.Listen(lc.layout.loadBalancer)
		if err != nil {
			return fmt.Errorf("listen on the cluster's endpoint: %w", err)
		}
		lc.Net.Forward(balancer, lc.Net.Dial, apiServers)
	}
	return nil
}

// AddMachine creates a machine for the node n and connects it to the network. The machine is not started and has no disks.
func (lc *Cluster) AddMachine(n *cluster.Node) (*Machine, error) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	m, err := lc.newMachine(n)
	if err != nil {
		return nil, fmt.Errorf("add the machine %s: %w", n.Name, err)
	}
	lc.machines = append(lc.machines, m)
	if n.Role == cluster.RoleControlPlane {
		if server := netip.AddrPortFrom(n.Addresses[0].IP, lc.apiPort).String(); !slices.Contains(lc.apiServers, server) {
			lc.apiServers = append(lc.apiServers, server)
		}
	}
	return m, nil
}

func (lc *Cluster) newMachine(n *cluster.Node) (m *Machine, err error) {
	m = &Machine{VM: &qemu.VM{
		Name: n.Name, Arch: n.Arch, CPUs: cmp.Or(lc.options.CPUs, 1), Memory: defaultMemory, Dir: filepath.Join(lc.Dir, fmt.Sprint("vm", len(lc.machines))),
	}}
	if !lc.options.NoDHCP {
		if m.Leases, err = lc.layout.allocateLeases(n.Addresses); err != nil {
			return nil, err
		}
	}
	if m.Port, err = lc.Net.AddSocketPort(m.Leases...); err != nil {
		return nil, err
	}
	m.Port.SetVLAN(n.Link.VLAN)
	m.NICs = []qemu.NIC{{MAC: getHardwareAddress(n), Socket: m.Port.Socket}}
	if err := os.Mkdir(m.Dir, 0o700); err != nil {
		return nil, err
	}
	if m.log, err = os.OpenFile(filepath.Join(lc.options.LogDirectory, n.Name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	creationTime := time.Now()
	m.Console.OnLine = func(line string) {
		fmt.Fprintf(m.log, "%6.1f %s\n", time.Since(creationTime).Seconds(), line)
		if lc.options.OnLine != nil {
			lc.options.OnLine(m.VM, line)
		}
	}
	return m, nil
}

// Machines returns the machines in the order in which they were added.
func (lc *Cluster) Machines() []*Machine {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	return slices.Clone(lc.machines)
}

// Close kills every VM, stops the network and removes Dir.
func (lc *Cluster) Close() error {
	var errs []error
	for _, m := range lc.Machines() {
		m.Kill()
		errs = append(errs, m.log.Close())
	}
	lc.stop()
	return errors.Join(append(errs, os.RemoveAll(lc.Dir))...)
}
