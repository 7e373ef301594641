package agent

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// runAgainstEmptyAPI runs the agent of w1 against a server whose lists are empty. It returns the path and
// selectors of each watch request, and Run's result.
func runAgainstEmptyAPI(t *testing.T, n *config.Node) (watches <-chan string, done <-chan error) {
	requests, result := make(chan string, 100), make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("watch") != "true" {
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}}`)
			return
		}
		requests <- strings.TrimSpace(r.URL.Path + " " + query.Get("fieldSelector") + query.Get("labelSelector"))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	root := host.Root(t.TempDir())
	kubeconfig := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	for _, err := range []error{
		root.WriteEnv(host.Env{Name: "w1"}), root.WriteText(config.KubeletKubeconfig, kubeconfig), root.WriteText(config.AdminKubeconfig, kubeconfig),
	} {
		testutil.NoError(t, err)
	}
	go func() {
		result <- Run(t.Context(), root, n)
		close(result)
	}()
	t.Cleanup(func() { <-result })
	return requests, result
}

func TestWorkerWatchesOnlyTheNodesItNeeds(t *testing.T) {
	const all, localNode, controlPlanes = "/api/v1/nodes", "/api/v1/nodes metadata.name=w1", "/api/v1/nodes node-role.kubernetes.io/control-plane"
	apiServers := []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	for name, c := range map[string]struct {
		nodeConfig config.Node
		expected   []string
	}{
		"another CNI":             {config.Node{}, []string{localNode}},
		"another CNI, hosts file": {config.Node{APIServers: apiServers}, []string{localNode, controlPlanes}},
		"built-in pod network":    {config.Node{APIServers: apiServers, PodNetwork: true}, []string{all}},
	} {
		t.Run(name, func(t *testing.T) {
			watches, done := runAgainstEmptyAPI(t, &c.nodeConfig)
			seen := map[string]bool{}
			for len(seen) < len(c.expected) {
				select {
				case watch := <-watches:
					if seen[watch] = true; !slices.Contains(c.expected, watch) {
						t.Fatalf("the agent watches %q, expected %q", slices.Collect(maps.Keys(seen)), c.expected)
					}
				case err := <-done:
					t.Fatalf("the agent stopped: %v", err)
				}
			}
		})
	}
}

func TestFailingControllerDoesNotStopTheAgent(t *testing.T) {
	// The VIP controller fails because the node has no address, and the bootstrap controller because its directory is
	// missing.
	_, done := runAgainstEmptyAPI(t, &config.Node{ControlPlane: &config.ControlPlane{VIP: netip.MustParseAddr("192.0.2.10")}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	select {
	case err := <-done:
		t.Fatalf("the agent stopped: %v", err)
	case <-ctx.Done():
	}
}
