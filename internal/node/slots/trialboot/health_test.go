package trialboot

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/slots"
)

func TestServiceIsHealthyOnlyAfterMinUptime(t *testing.T) {
	h, start := HealthChecker{Machine: &slots.Machine{Root: host.Root(t.TempDir())}}, time.Now()
	const absent = "Id=etcd.service\nLoadState=not-found\nWantedBy=x.service\n\nId=kube-proxy.service\nLoadState=loaded\nWantedBy=\n\n"
	for i, c := range []struct {
		state, invocationID string
		passes              bool
	}{{"activating", "a", false}, {"active", "a", false}, {"active", "b", false}, {"active", "b", true}, {"failed", "b", false}} {
		output := fmt.Sprintf("%sId=kubelet.service\nLoadState=loaded\nWantedBy=multi-user.target\nActiveState=%s\nInvocationID=%s\n",
			absent, c.state, c.invocationID)
		if err := h.checkServices(output, start.Add(time.Duration(i)*minUptime)); (err == nil) != c.passes {
			t.Errorf("check %d: got %v, expected success=%t", i, err, c.passes)
		}
	}
}
