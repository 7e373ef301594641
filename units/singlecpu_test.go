package units

import (
	"encoding/json"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestSingleCPUFlags(t *testing.T) {
	const (
		apiServer = "--etcd-healthcheck-timeout=15s --etcd-readycheck-timeout=15s --watch-cache=false"
		lease     = "--leader-elect-lease-duration=60s --leader-elect-renew-deadline=55s --leader-elect-retry-period=10s"
		progress  = "--watch-progress-notify-interval=1m"
		overrides = "controlPlane:\n  etcd: {args: {election-timeout: 2000}}\n  scheduler: {args: {leader-elect-lease-duration: 20s}}"
	)
	for name, c := range map[string]struct {
		clusterYAML string
		expected    map[string]string
	}{
		"one control plane": {oneNode, map[string]string{
			"kube-apiserver.service": apiServer, "etcd.service": progress, "kube-controller-manager.service": lease, "kube-scheduler.service": lease,
		}},
		"three control planes": {threeNodes, map[string]string{
			"kube-apiserver.service": apiServer, "etcd.service": "--election-timeout=5000 " + progress,
			"kube-controller-manager.service": lease, "kube-scheduler.service": lease,
		}},
		"user's flags": {overrides + threeNodes, map[string]string{"kube-apiserver.service": apiServer, "kube-controller-manager.service": lease}},
	} {
		m := generateMachine(t, newTestGenerator(t, c.clusterYAML), "cp1")
		text, _ := m.getContent(config.Path)
		var node config.Node
		if err := json.Unmarshal([]byte(text), &node); err != nil || !maps.Equal(node.SingleCPUFlags, c.expected) {
			t.Errorf("%s: got %q (%v), expected %q", name, node.SingleCPUFlags, err, c.expected)
		}
		for _, unit := range m.Units {
			if usesVariable := strings.Contains(unit.Content, "$"+config.SingleCPUVariable); usesVariable != (c.expected[unit.Name] != "") {
				t.Errorf("%s: whether %s uses %s is %t, expected the opposite", name, unit.Name, config.SingleCPUVariable, usesVariable)
			}
		}
	}
}

func TestUnitWithDefaultCPUWeightHasTenPercentCPUShare(t *testing.T) {
	// During a boot, up to four units with the default weight are busy at the same time, such as the kubelet and the runtime.
	const defaultWeight, otherBusyUnits = 100, 4
	total := defaultWeight * otherBusyUnits
	for _, unit := range generateMachine(t, newTestGenerator(t, oneNode), "cp1").Units {
		if match := regexp.MustCompile(`CPUWeight=(\d+)`).FindStringSubmatch(unit.Content); match != nil {
			total += testutil.Must(strconv.Atoi(match[1]))
		}
	}
	if total > 10*defaultWeight {
		t.Errorf("the weights of the busy units add up to %d, expected at most %d", total, 10*defaultWeight)
	}
}
