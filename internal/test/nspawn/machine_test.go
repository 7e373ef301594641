//go:build lab

package nspawn

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestControlPlaneBecomesReady(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, "cluster.yaml"), "name: lab\nkubernetes: 1.37.2\nartifacts: {directory: "+binaries.Dir(t)+"}\n"+
		"nodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]\n", 0o644)
	binaries.Run(t, filepath.Join(binaries.BuildCommands(t), "kubekiln"), "build", filepath.Join(dir, "cluster.yaml"))

	segment := netns.NewSegment(t)
	segment.AddAddress(netns.Bridge, "192.0.2.1/24")
	m := New(t, segment, dir, "cp1")
	m.Config, m.MAC = filepath.Join(dir, "out/nodes/cp1/config.ign"), "52:54:00:00:00:11"
	m.Addresses = []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")}
	m.Start()

	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "out/admin.kubeconfig"))
	testutil.NoError(t, err)
	config.Dial = segment.Dial
	api, err := kube.New(config)
	testutil.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	policy := retry.Policy{Backoff: retry.Constant(200 * time.Millisecond)}
	if err := policy.Do(ctx, func() error { return api.CheckReady(ctx) }); err != nil {
		t.Fatalf("%v\n%s", err, m.Console())
	}
	if user := m.Run("systemctl show --value --property User etcd"); user != "kube-etcd\n" {
		t.Errorf("got etcd user %q, expected kube-etcd", user)
	}

	PowerOff(m)
	for _, group := range m.cgroups {
		if _, err := os.Stat(group); err == nil {
			t.Errorf("cgroup %s still exists after power-off", group)
		}
	}
}
