//go:build lab && linux

package overlay

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

type testNode struct {
	*netns.Host
	network Network
	node    *corev1.Node
}

func enableForwarding(t *testing.T, ns *netns.Namespace) {
	testutil.NoError(t, ns.Do(func() error {
		for _, setting := range []string{"ipv4/ip_forward=1", "ipv4/conf/all/rp_filter=1", "ipv6/conf/all/forwarding=1", "ipv6/conf/default/accept_dad=0"} {
			name, value, _ := strings.Cut(setting, "=")
			if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); err != nil {
				return err
			}
		}
		return nil
	}))
}

// addPod runs the real plugins on the configuration that the network wrote, as a runtime does.
func (m *testNode) addPod(t *testing.T) *netns.Namespace {
	pod := netns.New(t)
	data, err := os.ReadFile(m.network.Root.Path(cniFile))
	testutil.NoError(t, err)
	var list struct {
		Name, CNIVersion string
		Plugins          []map[string]any
	}
	testutil.NoError(t, json.Unmarshal(data, &list))
	var result json.RawMessage
	for _, plugin := range list.Plugins {
		plugin["name"], plugin["cniVersion"], plugin["prevResult"] = list.Name, list.CNIVersion, result
		plugin["runtimeConfig"] = json.RawMessage(`{"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]}`)
		input, err := json.Marshal(plugin)
		testutil.NoError(t, err)
		cmd := m.Command(filepath.Join(binaries.Dir(t), plugin["type"].(string)))
		cmd.Env = append(os.Environ(), "CNI_COMMAND=ADD", "CNI_CONTAINERID=pod", "CNI_IFNAME=eth0", "CNI_NETNS="+pod.Path(), "CNI_PATH="+binaries.Dir(t))
		cmd.Stdin = bytes.NewReader(input)
		if result, err = cmd.Output(); err != nil {
			t.Fatalf("%s: %v: %s", cmd, err, result)
		}
	}
	return pod
}

// serveSourceAddress writes a multi-packet payload to each connection, followed by the client's source address.
func serveSourceAddress(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, strings.Repeat(" ", 100_000), conn.RemoteAddr().(*net.TCPAddr).IP)
		conn.Close()
	}
}

func getSourceAddress(t *testing.T, from *netns.Namespace, to netip.Addr, port uint16) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	conn, err := from.Dial(ctx, "tcp", netip.AddrPortFrom(to, port).String())
	testutil.NoError(t, err)
	defer conn.Close()
	testutil.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	response, err := io.ReadAll(conn)
	testutil.NoError(t, err)
	return strings.TrimSpace(string(response))
}

func TestPodsReachEachOtherAcrossSubnets(t *testing.T) {
	type family struct{ node, router, bits, pods, services string }
	v4 := family{"10.0.%d.2", "10.0.%d.1", "/24", "10.244.%d.0/24", "10.96.0.0/12"}
	v6 := family{"2001:db8:%d::2", "2001:db8:%d::1", "/64", "fd00:244:0:%d::/64", "fd00:96::/108"}
	for name, c := range map[string]struct {
		families []family
		mtu      int
	}{"IPv4": {[]family{v4}, 1350}, "IPv6": {[]family{v6}, 1330}, "dual": {[]family{v4, v6}, 1350}, "dual over IPv6": {[]family{v6, v4}, 1330}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			router := netns.NewSegment(t)
			enableForwarding(t, router.Namespace)
			var machines []*testNode
			for i := 1; i <= 2; i++ {
				m := &testNode{Host: router.AddHost(fmt.Sprintf("52:54:00:00:00:0%d", i))}
				enableForwarding(t, m.Namespace)
				m.RunIP("link set eth0 mtu 1400")
				m.network = Network{Root: host.Root(t.TempDir()), Name: fmt.Sprint("n", i), Config: &config.Node{PodRanges: podRanges}}
				var addresses, pods []string
				for _, f := range c.families {
					addresses, pods = append(addresses, fmt.Sprintf(f.node, i)), append(pods, fmt.Sprintf(f.pods, i))
					router.AddAddress(netns.Bridge, fmt.Sprintf(f.router, i)+f.bits)
					m.AddAddress("eth0", fmt.Sprintf(f.node, i)+f.bits)
					m.RunIP(fmt.Sprintf("route add "+f.node+" via "+f.router, 3-i, i))
					m.network.Config.ServiceRanges = append(m.network.Config.ServiceRanges, netip.MustParsePrefix(f.services))
				}
				m.node = newNode(m.network.Name, addresses, pods)
				machines = append(machines, m)
			}
			a, b := machines[0], machines[1]
			syncNetwork := func(m *testNode, nodes ...*corev1.Node) {
				t.Helper()
				m.network.applied = nil
				testutil.NoError(t, m.Do(func() error { return m.network.Sync(nodes) }))
			}
			syncNetwork(a, a.node, b.node)
			syncNetwork(b, a.node, b.node)
			client, server := a.addPod(t), b.addPod(t)
			go serveSourceAddress(server.Listen("[::]:80"))
			checkConnectivity := func() {
				t.Helper()
				for i, f := range c.families {
					local, remote := netip.MustParsePrefix(a.node.Spec.PodCIDRs[i]).Addr(), netip.MustParsePrefix(b.node.Spec.PodCIDRs[i]).Addr()
					pod := remote.Next().Next()
					if actual := getSourceAddress(t, client, pod, 80); actual != local.Next().Next().String() {
						t.Errorf("unexpected source address %s for a connection from a pod", actual)
					}
					if actual := getSourceAddress(t, a.Namespace, pod, 80); actual != local.String() {
						t.Errorf("unexpected source address %s for a connection from a node", actual)
					}
					getSourceAddress(t, router.Namespace, netip.MustParseAddr(fmt.Sprintf(f.node, 2)), 8080)
					a.RunIP("route get " + netip.MustParsePrefix(f.services).Addr().Next().String())
				}
			}
			checkConnectivity()
			testutil.NoError(t, client.Do(func() error {
				link, err := net.InterfaceByName("eth0")
				if err == nil && link.MTU != c.mtu {
					t.Errorf("the pod's MTU is %d, expected %d", link.MTU, c.mtu)
				}
				return err
			}))

			a.RunIP("link delete " + config.OverlayDevice)
			syncNetwork(a, a.node, b.node)
			syncNetwork(b, a.node, b.node)
			checkConnectivity()

			syncNetwork(a, a.node)
			remaining, err := a.Command("sh", "-c", `ip route; ip -6 route; ip neighbour show nud permanent; bridge fdb show dev "$0"`, config.OverlayDevice).Output()
			testutil.NoError(t, err)
			for _, staleEntry := range []string{" via 10.244.2.0", " via fd00:244:0:2::", "lladdr", " dst "} {
				if strings.Contains(string(remaining), staleEntry) {
					t.Errorf("%q remains after the Node was deleted:\n%s", staleEntry, remaining)
				}
			}
		})
	}
}
