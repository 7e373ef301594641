//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
)

// containerCluster is a testCluster whose machines are containers, booted from what build writes.
type containerCluster struct {
	*testCluster
	// Segment has the first host address of each range of network.nodes, and forwards between them.
	Segment *netns.Segment
	// APIServers returns the addresses that Kubeconfig's server forwards to, in order. The default is the named control planes.
	APIServers func() []string

	logDir   string
	machines []*nspawn.Machine
}

func newContainers(t *testing.T, text string) *containerCluster {
	t.Helper()
	c := &containerCluster{testCluster: newCluster(t, text), Segment: netns.NewSegment(t)}
	c.Timeout, c.logDir = 4*time.Minute, filepath.Join(binaries.RepositoryRoot(t), "bin", "e2e", t.Name())
	for _, subnet := range c.Spec.Network.Nodes {
		c.Segment.AddAddress(netns.Bridge, netip.PrefixFrom(subnet.Addr().Next(), subnet.Bits()).String())
	}
	c.runCommand(c.Segment.Command("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1"))
	c.Build()

	loopback, err := net.Listen("tcp", "127.0.0.1:0")
	c.Must(err)
	c.APIServers = func() (servers []string) {
		for _, n := range c.Spec.ListNodesByRole(cluster.RoleControlPlane) {
			servers = append(servers, netip.AddrPortFrom(n.Addresses[0].IP, uint16(c.Spec.ControlPlane.APIServer.Port)).String())
		}
		return servers
	}
	c.Net.Forward(loopback, c.Segment.Dial, func() []string { return c.APIServers() })
	kubeconfig, err := c.OpenProject().AdminKubeconfig("https://" + loopback.Addr().String())
	c.Must(errors.Join(err, os.WriteFile(c.Kubeconfig, kubeconfig, 0o600)))
	c.api, err = kube.Open(c.Kubeconfig)
	c.Must(err)
	return c
}

// BridgeVMs bridges the containers' segment to the VMs' network, whose virtual host takes over the first addresses.
func (c *containerCluster) BridgeVMs() {
	c.Segment.RunIP("address flush scope global dev " + netns.Bridge)
	c.Segment.AddAddress(netns.Bridge, "192.0.2.2/24")
	c.Net.Attach(c.Segment.CreateTap("vms"))
	c.Segment.RunIP("link set vms up master " + netns.Bridge)
}

// Build writes the user data, which a container reads each time it starts.
func (c *containerCluster) Build() {
	c.t.Helper()
	c.RunKubekiln("build", c.File, "--out", c.Out)
}

// NewCommand returns a kubekiln command that runs in Dir, on the segment.
func (c *containerCluster) NewCommand(args ...string) *exec.Cmd {
	c.t.Helper()
	return c.newProcess("nsenter", append([]string{"--net=" + c.Segment.Path(), filepath.Join(binaries.BuildCommands(c.t), "kubekiln")}, args...)...)
}

// RunKubekiln runs kubekiln on the segment and returns its standard output.
func (c *containerCluster) RunKubekiln(args ...string) string {
	c.t.Helper()
	return c.runCommand(c.NewCommand(args...))
}

// AddContainer returns a machine for a target. It is powered off and its disk is empty.
func (c *containerCluster) AddContainer(target string) *nspawn.Machine {
	c.t.Helper()
	count := len(c.machines)
	node, dir := cluster.Node{Name: fmt.Sprint(strings.TrimPrefix(target, rolePrefix), "-", count)}, target
	if i := slices.IndexFunc(c.Spec.Nodes, func(n cluster.Node) bool { return n.Name == target }); i >= 0 {
		node, dir = c.Spec.Nodes[i], filepath.Join("nodes", target)
	}
	m := nspawn.New(c.t, c.Segment, c.logDir, node.Name)
	m.Config, m.MAC = filepath.Join(c.Out, dir, project.IgnitionFile), fmt.Sprintf("52:54:00:ff:00:%02x", count)
	if len(node.MACs) > 0 {
		m.MAC = string(node.MACs[0])
	}
	if len(node.Addresses) == 0 || slices.ContainsFunc(node.Addresses, func(a cluster.Address) bool { return !a.IsStatic() }) {
		c.assignAddresses(m, node.IPs())
	}
	c.machines = append(c.machines, m)
	c.t.Cleanup(func() {
		if console, _ := os.ReadFile(filepath.Join(c.logDir, m.Name+".console")); c.t.Failed() {
			c.t.Logf("console tail of %s (the full console and journal are in %s):\n%s", m.Name, c.logDir, console[max(0, len(console)-2000):])
		}
	})
	return m
}

// assignAddresses emulates DHCP: it assigns m the declared addresses, or else a free address in each family.
func (c *containerCluster) assignAddresses(m *nspawn.Machine, declared []netip.Addr) {
	for _, subnet := range c.Spec.Network.Nodes {
		ip := subnet.Addr()
		for range 200 + len(c.machines) {
			ip = ip.Next()
		}
		if i := slices.IndexFunc(declared, subnet.Contains); i >= 0 {
			ip = declared[i]
		} else if len(declared) > 0 || slices.ContainsFunc(m.Gateways, func(g netip.Addr) bool { return g.Is4() == ip.Is4() }) {
			continue
		}
		m.Addresses, m.Gateways = append(m.Addresses, netip.PrefixFrom(ip, subnet.Bits())), append(m.Gateways, subnet.Addr().Next())
	}
}

// Boot starts a new machine for a target.
func (c *containerCluster) Boot(target string) *nspawn.Machine {
	c.t.Helper()
	m := c.AddContainer(target)
	m.Start()
	c.Logf("started %s", m.Name)
	return m
}

// Expect waits until a machine's console, over all its boots, matches a pattern.
func (c *containerCluster) Expect(m *nspawn.Machine, pattern string) {
	c.t.Helper()
	c.WaitUntil(fmt.Sprintf("%s to print %q", m.Name, pattern), func() error {
		if console := m.Console(); !regexp.MustCompile(pattern).MatchString(console) {
			for line := range strings.Lines(console) {
				if line = strings.TrimSpace(line); localcluster.IsFatalLine(line) {
					c.abort(errors.New(m.Name + " reported a fatal error: " + line))
					break
				}
			}
			return errors.New("no console line matches")
		}
		return nil
	})
}
