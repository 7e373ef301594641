//go:build linux

package agent

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestHostsFileTracksControlPlaneNodes(t *testing.T) {
	// Server n is at 127.0.0.n, and only server 3 listens.
	listener, err := net.Listen("tcp", "127.0.0.3:0")
	testutil.NoError(t, err)
	defer listener.Close()
	newNode := func(n int, role string) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{kubeobject.RoleLabelPrefix + role: ""}},
			Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("127.0.0.", n)}}},
		}
	}
	newControlPlane := func(n int) *corev1.Node { return newNode(n, "control-plane") }
	s := apiServers{
		root: host.Root(t.TempDir()), configured: []netip.Addr{netip.MustParseAddr("127.0.0.2")},
		port: fmt.Sprint(listener.Addr().(*net.TCPAddr).Port),
	}
	for _, step := range []struct {
		description string
		nodes       []*corev1.Node
		current     bool
		expected    string
	}{
		{"before the API responds", nil, false, "2"},
		{"after scaling up", []*corev1.Node{newControlPlane(2), newControlPlane(3), newControlPlane(4), newNode(9, "worker")}, true, "3 2 4"},
		{"after scaling down", []*corev1.Node{newControlPlane(3), newControlPlane(4)}, true, "3 4"},
		{"in an outage", nil, false, "3 4 2"},
	} {
		testutil.NoError(t, s.syncHostsFile(t.Context(), step.nodes, step.current))
		text, _ := s.root.Read("/etc/hosts")
		if actual := strings.Fields(regexp.MustCompile(`127.0.0.(\d) .*`).ReplaceAllString(text, "$1")); strings.Join(actual, " ") != step.expected {
			t.Errorf("%s: got the servers %v, expected %s", step.description, actual, step.expected)
		}
	}
}
