package overlay

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

var podRanges = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:244::/56")}

func newNode(name string, addresses, pods []string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: pods}}
	for _, address := range addresses {
		n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	return n
}

func TestOlderNodeKeepsConflictingRange(t *testing.T) {
	nodes := []*corev1.Node{
		newNode("a-conflicting", []string{"192.0.2.66"}, []string{"10.244.1.0/25", "0.0.0.0/0"}),
		newNode("local", []string{"192.0.2.11"}, []string{"10.244.0.0/24"}),
		newNode("peer", []string{"2001:db8::12", "192.0.2.12"}, []string{"10.244.1.0/24"}),
		newNode("waiting", []string{"192.0.2.13"}, nil),
	}
	nodes[0].CreationTimestamp = metav1.NewTime(time.Unix(1, 0))
	_, peers, ok := computePeers("local", podRanges, nodes)
	if !ok || len(peers) != 1 || peers[0].address.String() != "192.0.2.12" {
		t.Errorf("got the peers %v and ok=%v, expected only 192.0.2.12", peers, ok)
	}
	if _, _, ok := computePeers("waiting", podRanges, nodes); ok {
		t.Error("a node without a pod range has a pod network")
	}
}

func TestPeerNeedsAnUnderlayAddress(t *testing.T) {
	for address, expectedPeers := range map[string]int{"198.51.100.7": 1, "127.0.0.1": 0, "169.254.0.7": 0, "224.0.0.1": 0, "0.0.0.0": 0, "10.244.1.5": 0} {
		_, peers, _ := computePeers("local", podRanges, []*corev1.Node{
			newNode("local", []string{"192.0.2.11"}, []string{"10.244.0.0/24"}), newNode("peer", []string{address}, []string{"10.244.1.0/24"}),
		})
		if len(peers) != expectedPeers {
			t.Errorf("address %s: got %d peers, expected %d", address, len(peers), expectedPeers)
		}
	}
}

func TestGrantRangesRejectsOnlyOverlaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		allocated := claims{}
		var granted []netip.Prefix
		for range 12 {
			ip := netip.AddrFrom4([4]byte{10, rapid.ByteRange(244, 245).Draw(t, "b"), rapid.ByteRange(0, 15).Draw(t, "c"), 0})
			p := netip.PrefixFrom(ip, rapid.IntRange(15, 25).Draw(t, "bits")).Masked()
			expectGranted := podRanges[0].Contains(p.Addr()) && p.Bits() >= 16 && !slices.ContainsFunc(granted, p.Overlaps)
			actual := allocated.grantRanges([]string{p.String()}, podRanges)
			if (len(actual) == 1) != expectGranted {
				t.Fatalf("with %v granted, the request for %v returned %v", granted, p, actual)
			}
			granted = append(granted, actual...)
		}
	})
}
