package agent

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/node/slots/trialboot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func (a *agent) evaluateTrialBoot(ctx context.Context) error {
	m, err := slots.Open(a.root)
	if err != nil {
		return err
	}
	health := trialboot.HealthChecker{Machine: m, Name: a.name, Kubeconfig: a.getKubeconfigPath()}
	return trialboot.CommitSlotWhenHealthy(ctx, m, health.Check)
}

// publishStatus writes the node's status to slotupdate.StatusAnnotation, which kubekiln upgrade reads.
func (a *agent) publishStatus(ctx context.Context) error {
	m, err := slots.Open(a.root)
	if err != nil {
		return err
	}
	return runReconcileLoop(ctx, "publish the node status", func() (triggers, error) {
		node, err := a.getLocalNode()
		if err != nil {
			return triggers{}, nil //nolint:nilerr // logBootProgress reports it.
		}
		status, err := m.GetStatus(ctx)
		if err != nil {
			return triggers{}, err
		}
		text, err := json.Marshal(status)
		if err == nil && node.Annotations[slotupdate.StatusAnnotation] != string(text) {
			annotations := map[string]string{slotupdate.StatusAnnotation: string(text)}
			_, err = a.client.Nodes().Merge(ctx, a.name, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
		}
		return triggers{}, err
	})
}
