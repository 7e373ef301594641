//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
)

const firewallCluster = `
name: firewall
kubernetes: 1.37.2
network:
  nodes: [192.0.2.0/24, "2001:db8::/64"]
  gateway: [192.0.2.1, "2001:db8::1"]
controlPlane: {schedulable: true}
machine: %s
nodes:
  - {name: cp1, role: control-plane, address: [192.0.2.11/24, "2001:db8::11/64"]}
  - {name: e1, role: etcd, address: [192.0.2.12/24, "2001:db8::12/64"]}
  - {name: w1, role: worker, address: [192.0.2.21/24, "2001:db8::21/64"]}
`

// The server runs on w1, and the client on the control plane, whose address etcd admits.
const firewallWorkload = `
apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: server}}
spec:
  nodeName: w1
  containers: [{name: web, image: "registry.test/busybox:lab", command: [sh, -c, "echo served >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]}]
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeName: cp1
  containers: [{name: idle, image: "registry.test/busybox:lab", command: [sleep, "3600"]}]
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec:
  type: NodePort
  ipFamilyPolicy: RequireDualStack
  clusterIP: 10.96.0.80
  clusterIPs: [10.96.0.80, "fd00:96::80"]
  selector: {app: server}
  ports: [{port: 80, targetPort: 8080, nodePort: 30080}]
`

// firewallEndpoints maps each endpoint to its IPv4 and IPv6 address. The last two belong to the isolated segment's namespace.
var firewallEndpoints = map[string][2]string{
	"cp1": {"192.0.2.11", "2001:db8::11"}, "e1": {"192.0.2.12", "2001:db8::12"}, "w1": {"192.0.2.21", "2001:db8::21"},
	"service": {"10.96.0.80", "fd00:96::80"},
	"outside": {"203.0.113.1", "2001:db8:f::1"}, "metadata": {"169.254.169.254", "fd00:ec2::254"},
}

func TestFirewall(t *testing.T) {
	for _, backEnd := range []struct{ name, machine, proof, reload string }{
		{"nftables", "{firewall: {type: nftables}}", "nft list table inet kubekiln", "true"},
		{"iptables", "{firewall: {type: iptables}}", "iptables -C INPUT -j KUBEKILN-INPUT; ! nft list table inet kubekiln", "true"},
		// This is auto, on a host that runs firewalld.
		{"firewalld", "{os: debian, units: [{name: firewalld.service}]}",
			"nft list chain inet firewalld filter_FWD_policy_kubekiln_post; ! nft list table inet kubekiln", "firewall-cmd --reload"},
	} {
		t.Run(backEnd.name, func(t *testing.T) {
			c := newContainers(t, fmt.Sprintf(firewallCluster, backEnd.machine))
			for family := range 2 {
				for _, endpoint := range []string{"outside", "metadata"} {
					c.Segment.AddAddress(netns.Bridge, firewallEndpoints[endpoint][family])
					go http.Serve(c.Segment.Listen(getFirewallAddress(endpoint, family, 80).String()), http.HandlerFunc( //nolint:errcheck // It ends with the test.
						func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") }))
				}
			}
			machines := map[string]*nspawn.Machine{"cp1": c.Boot("cp1"), "e1": c.Boot("e1"), "w1": c.Boot("w1")}
			c.WaitReady(3)
			c.Timeout = 90 * time.Second
			c.Must(os.WriteFile(filepath.Join(c.Dir, "workload.yaml"), []byte(firewallWorkload), 0o600))
			c.WaitUntil("the workload", func() error { return c.tryKubectl("apply", "--validate=false", "-f", "workload.yaml") })
			c.WaitUntil("pods and Services", func() error { return checkOpenPaths(c) })
			checkClosedPaths(c, machines)

			for _, m := range machines {
				m.Run(backEnd.proof)
				m.Run("systemctl reload kubekiln-firewall.service; " + backEnd.reload)
			}
			c.Must(checkOpenPaths(c))
			checkClosedPaths(c, machines)
			c.Logf("ok: the same after a reload")

			// This is the record that is written when a new member presents its certificate.
			w1 := firewallEndpoints["w1"]
			machines["e1"].Run(fmt.Sprintf("echo %s %s >/var/lib/kubekiln/etcd-admitted; systemctl reload kubekiln-firewall.service; %s", w1[0], w1[1], backEnd.reload))
			for family := range 2 {
				if from := netip.MustParseAddr(w1[family]); !machines["w1"].CanReach("tcp", from, getFirewallAddress("e1", family, 2379), 10*time.Second) {
					t.Errorf("%s is admitted to etcd, and does not reach it", from)
				}
			}
		})
	}
}

func getFirewallAddress(endpoint string, family int, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(firewallEndpoints[endpoint][family]), port)
}

func (c *testCluster) tryKubectl(args ...string) error {
	if out, err := c.newProcess("env", append([]string{"kubectl"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return nil
}

// checkOpenPaths has a pod reach a Service, the outside and a kubelet, and the outside reach a NodePort
// on the pod's own node and on another.
func checkOpenPaths(c *containerCluster) error {
	script := "set -ex\n"
	var errs []error
	for family := range 2 {
		for _, endpoint := range []string{"service", "outside"} {
			script += fmt.Sprintf("timeout 10 wget -qO- http://%s/ | busybox grep served\n", getFirewallAddress(endpoint, family, 80))
		}
		script += fmt.Sprintf("nc -w 10 %s 10250 -e busybox true\n", firewallEndpoints["w1"][family])
		for _, node := range []string{"cp1", "w1"} {
			url := fmt.Sprintf("http://%s/", getFirewallAddress(node, family, 30080))
			out, err := c.Segment.Command("curl", "-sS", "--noproxy", "*", "--max-time", "10", "--interface", firewallEndpoints["outside"][family], url).CombinedOutput()
			if string(out) != "served\n" {
				errs = append(errs, fmt.Errorf("%s from outside: %w: %s", url, err, out))
			}
		}
	}
	return errors.Join(append(errs, c.tryKubectl("exec", "client", "--", "sh", "-c", script))...)
}

func checkClosedPaths(c *containerCluster, machines map[string]*nspawn.Machine) {
	var probes sync.WaitGroup
	var script string
	for family := range 2 {
		for _, p := range []struct {
			from, to string
			port     uint16
			passes   bool
		}{
			{"cp1", "e1", 2379, true}, {"w1", "e1", 2379, false}, {"w1", "e1", 2380, false}, {"outside", "e1", 2382, false},
			{"outside", "e1", 2379, false}, {"outside", "e1", 2380, false},
			{"cp1", "w1", 10250, true}, {"outside", "w1", 10250, false}, {"outside", "cp1", 10250, false},
			{"outside", "cp1", 6443, true}, {"outside", "w1", 22, false}, {"cp1", "metadata", 80, true},
		} {
			sender := c.Segment.Namespace
			if m := machines[p.from]; m != nil {
				sender = m.Namespace
			}
			probes.Go(func() {
				from, to := getFirewallAddress(p.from, family, 0).Addr(), getFirewallAddress(p.to, family, p.port)
				if sender.CanReach("tcp", from, to, 3*time.Second) != p.passes {
					c.t.Errorf("%s to %s at %s: expected reachable=%v", p.from, p.to, to, p.passes)
				}
			})
		}
		for _, to := range []netip.AddrPort{getFirewallAddress("metadata", family, 80), getFirewallAddress("e1", family, 2379)} {
			script += fmt.Sprintf("(nc -w 3 %s %d -e busybox true 2>&1 | busybox grep -q 'timed out' || echo 'a pod got a response from %s') &\n", to.Addr(), to.Port(), to)
		}
	}
	probes.Wait()
	if out := c.RunKubectl("exec", "client", "--", "sh", "-c", script+"wait"); out != "" {
		c.t.Error(out)
	}
}
