// Package trialboot runs the first boot of an updated slot: it schedules that boot, checks the node's health, and either commits
// the slot or reboots into the previous one at a deadline.
package trialboot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/host/unitreport"
	"github.com/kubekiln/kubekiln/internal/node/slots"
)

// minUptime is the minimum time that a service must have run without a restart.
const minUptime = 15 * time.Second

// requiredServices lists, in dependency order, the units that a healthy node runs if they are installed. etcd is active only once
// it is part of a quorum.
var requiredServices = []string{
	"kubekiln-firewall.service", "kubekiln-disks.service", "kubekiln-prepare.service", "containerd.service",
	"etcd.service", "kube-apiserver.service", "kubelet.service",
	"kube-controller-manager.service", "kube-scheduler.service", "kube-proxy.service",
}

// HealthChecker checks whether a node is healthy during the current boot.
type HealthChecker struct {
	Machine *slots.Machine
	// Name is the name of the Node, and Kubeconfig the path of the node's kubeconfig.
	Name, Kubeconfig string

	client *kube.Client
	// activeSince stores the time at which each invocation of a service was first active, by invocation ID.
	activeSince map[string]time.Time
}

// Check returns the error of the first health check that fails.
func (h *HealthChecker) Check(ctx context.Context) error {
	arguments := append([]string{"show", "--property=Id,LoadState,WantedBy,ActiveState,InvocationID"}, requiredServices...)
	output, err := runSystemctl(ctx, arguments...)
	if err != nil {
		return err
	}
	if err := h.checkServices(output, time.Now()); err != nil {
		return err
	}
	return h.checkAPI(ctx)
}

// checkServices parses the output of systemctl show. It reports a failed service before those that only wait for it,
// because that error is more informative.
func (h *HealthChecker) checkServices(output string, now time.Time) error {
	if h.activeSince == nil {
		h.activeSince = map[string]time.Time{}
	}
	var failed, waiting []error
	for block := range strings.SplitSeq(output, "\n\n") {
		unit := map[string]string{}
		for line := range strings.SplitSeq(block, "\n") {
			name, value, _ := strings.Cut(line, "=")
			unit[name] = value
		}
		if unit["LoadState"] == "not-found" || unit["WantedBy"] == "" {
			continue
		}
		invocationID, active := unit["InvocationID"], unit["ActiveState"] == "active"
		if _, wasActive := h.activeSince[invocationID]; active && !wasActive {
			h.activeSince[invocationID] = now
		}
		if active && now.Sub(h.activeSince[invocationID]) >= minUptime {
			continue
		}
		if message := unitreport.ReadLast(h.Machine.Root, unit["Id"]); message != "" {
			failed = append(failed, errors.New(message))
		} else {
			waiting = append(waiting, fmt.Errorf("%s has not run for %s", unit["Id"], minUptime))
		}
	}
	if all := slices.Concat(failed, waiting); len(all) > 0 {
		return all[0]
	}
	return nil
}

func (h *HealthChecker) checkAPI(ctx context.Context) (err error) {
	if h.client == nil {
		if h.client, err = kube.Open(h.Machine.Root.Path(h.Kubeconfig)); err != nil {
			return err
		}
	}
	if err := h.client.CheckReady(ctx); err != nil {
		return fmt.Errorf("the API is not ready: %w", err)
	}
	node, err := h.client.Nodes().Get(ctx, h.Name)
	if err != nil {
		return err
	}
	// Until the kubelet posts its status after a reboot, the Node still has the status of the previous boot.
	if node.Status.NodeInfo.BootID != h.Machine.BootID {
		return errors.New("the kubelet has not reported since the reboot")
	}
	if ready, reason := kubeobject.IsNodeReady(node); !ready {
		return fmt.Errorf("the node is not Ready: %s", reason)
	}
	pods, err := h.client.Pods(metav1.NamespaceSystem).WithFields("spec.nodeName=" + h.Name).WithLabels("tier=control-plane").List(ctx)
	for _, pod := range pods {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			return fmt.Errorf("the pod %s is not ready", pod.Name)
		}
	}
	return err
}
