package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// logBootProgress logs each boot stage to the console when the node reaches it.
func (a *agent) logBootProgress(ctx context.Context) error {
	for _, stage := range []struct {
		subject string
		code    console.Code
		message string
		check   func() error
	}{
		{"the API", console.APIReachable, "the API server is reachable at " + a.client.Server(), func() error {
			_, _, err := a.nodes.Snapshot()
			return err
		}},
		{"the kubelet", console.NodeRegistered, "node " + a.name + " is registered", func() error {
			node, err := a.getLocalNode()
			if bootID, _ := a.root.BootID(); err == nil && node.Status.NodeInfo.BootID != bootID {
				return errors.New("the Node's status has the boot ID of an earlier boot")
			}
			return err
		}},
		{"the node to be Ready", console.NodeReady, "node " + a.name + " is Ready", func() error {
			node, err := a.getLocalNode()
			if err != nil {
				return err
			}
			if ready, reason := kubeobject.IsNodeReady(node); !ready {
				return errors.New(reason)
			}
			return nil
		}},
	} {
		if err := await.Until(ctx, stage.subject, stage.check); err != nil {
			return err
		}
		console.Printf(stage.code, "%s", stage.message)
	}
	return nil
}

func (a *agent) getLocalNode() (*corev1.Node, error) {
	nodes, _, err := a.nodes.Snapshot()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return n.Name == a.name })
	if i < 0 {
		return nil, fmt.Errorf("node %s is not registered", a.name)
	}
	return nodes[i], nil
}
