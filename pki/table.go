package pki

import (
	"net/netip"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
)

// KubeletAPIUser is the API server's user name when it connects to a kubelet. It must be bound to system:kubelet-api-admin.
const KubeletAPIUser = "kube-apiserver-kubelet-client"

// FrontProxyUser is the API server's user name when it connects to an aggregated API server.
const FrontProxyUser = "front-proxy-client"

// Admin is the workstation's credential. Issue it for the node name "".
var Admin = newClientLeaf("admin", ClusterCA, "kubernetes-admin", AdminGroup)

var loopbackHosts = []string{"localhost", "127.0.0.1", "::1"}

// Leaves returns the certificates of the named node n.
func Leaves(c *cluster.Cluster, n *cluster.Node) []Leaf {
	join := newClientLeaf(Join, ClusterCA, JoinUserPrefix+n.Name, JoinGroup)
	join.ExpiresWithCA = true
	switch n.Role {
	case cluster.RoleControlPlane:
		return listControlPlaneLeaves(c, n)
	case cluster.RoleEtcd:
		return append(listEtcdLeaves(n), join)
	}
	return []Leaf{join}
}

func listControlPlaneLeaves(c *cluster.Cluster, n *cluster.Node) []Leaf {
	kubelet := newClientLeaf(KubeletClient, ClusterCA, "system:node:"+n.Name, "system:nodes")
	leaves := []Leaf{
		Leaf{Name: APIServer, CA: ClusterCA, CommonName: "kube-apiserver"}.withServerAuth(APINames(c), listNodeHosts(n)),
		newClientLeaf(APIServerKubeletClient, ClusterCA, KubeletAPIUser),
		newClientLeaf(FrontProxyClient, FrontProxyCA, FrontProxyUser),
		newClientLeaf(ControllerManager, ClusterCA, "system:kube-controller-manager").withServerAuth(loopbackHosts),
		newClientLeaf(Scheduler, ClusterCA, "system:kube-scheduler").withServerAuth(loopbackHosts),
		newClientLeaf(SuperAdmin, ClusterCA, "kubernetes-super-admin", "system:masters"),
		kubelet,
		Leaf{Name: KubeletServer, CA: ClusterCA, CommonName: kubelet.CommonName, Organizations: kubelet.Organizations}.withServerAuth(listNodeHosts(n)),
	}
	if c.ControlPlane.Etcd.External == nil {
		leaves = append(leaves, newClientLeaf(APIServerEtcdClient, EtcdCA, "kube-apiserver-etcd-client"))
	}
	if slices.ContainsFunc(c.ListEtcdMembers(), func(m *cluster.Node) bool { return m.Name == n.Name }) {
		leaves = append(leaves, listEtcdLeaves(n)...)
	}
	return leaves
}

func listEtcdLeaves(n *cluster.Node) []Leaf {
	return []Leaf{
		newClientLeaf(EtcdServer, EtcdCA, n.Name).withServerAuth(listNodeHosts(n), loopbackHosts),
		newClientLeaf(EtcdPeer, EtcdCA, n.Name).withServerAuth(listNodeHosts(n), loopbackHosts),
		newClientLeaf(EtcdHealthcheckClient, EtcdCA, "kube-etcd-healthcheck-client"),
	}
}

// APINames returns the subject alternative names common to all API server certificates. Each certificate also covers the name
// and addresses of its node.
func APINames(c *cluster.Cluster) []string {
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + c.Network.Domain}
	names = append(names, loopbackHosts...)
	for _, services := range c.Network.Services {
		names = append(names, services.Masked().Addr().Next().String())
	}
	names = append(names, c.APIEndpoint().Host)
	for _, ip := range []netip.Addr{c.VIP, c.ControlPlane.APIServer.BindAddress} {
		if ip.IsValid() && !ip.IsUnspecified() {
			names = append(names, ip.String())
		}
	}
	return sortAndDeduplicate(append(names, c.ControlPlane.APIServer.SANs...))
}

func listNodeHosts(n *cluster.Node) []string {
	names := []string{n.Name}
	for _, ip := range append(n.IPs(), n.AdvertiseAddress) {
		if ip.IsValid() {
			names = append(names, ip.String())
		}
	}
	return names
}

func newClientLeaf(name string, ca CA, user string, groups ...string) Leaf {
	return Leaf{Name: name, CA: ca, CommonName: user, Organizations: groups, Client: true}
}

// withServerAuth returns a copy of l that is valid for server authentication at the names and addresses in hosts.
func (l Leaf) withServerAuth(hosts ...[]string) Leaf {
	l.Server = true
	for _, host := range sortAndDeduplicate(slices.Concat(hosts...)) {
		if ip, err := netip.ParseAddr(host); err == nil {
			l.IPs = append(l.IPs, ip.Unmap())
		} else {
			l.DNSNames = append(l.DNSNames, host)
		}
	}
	return l
}

func sortAndDeduplicate(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
