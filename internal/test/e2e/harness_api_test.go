//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

// OpenProject opens the cluster as the commands do, generating its secrets if it has none.
func (c *testCluster) OpenProject() *project.Project {
	c.t.Helper()
	p, err := project.Open(c.File, "", time.Now())
	c.Must(err)
	return p
}

// API returns the administrator's client, and writes Kubeconfig the first time.
func (c *testCluster) API() *kube.Client {
	c.t.Helper()
	if c.api == nil {
		kubeconfig, err := c.OpenProject().AdminKubeconfig(c.localCluster.ServerURL)
		c.Must(err)
		c.Must(os.WriteFile(c.Kubeconfig, kubeconfig, 0o600))
		c.api, err = kube.Open(c.Kubeconfig)
		c.Must(err)
	}
	return c.api
}

// WaitReady waits until at least count nodes are Ready, and returns those that are.
func (c *testCluster) WaitReady(count int) (nodes []*corev1.Node) {
	c.t.Helper()
	c.waitWithTimeout(fmt.Sprint(count, " Ready nodes"), func(ctx context.Context) (err error) {
		nodes, err = localcluster.WaitReady(ctx, c.API(), count, localcluster.IgnoreStatus)
		return err
	})
	return nodes
}

// WaitPods waits until a new pod runs on every Ready schedulable node, or on all nodes if none is schedulable.
func (c *testCluster) WaitPods() {
	c.t.Helper()
	image, nodes := c.OpenProject().Release.Image("pause"), c.WaitReady(1)
	c.waitWithTimeout("a pod on each node", func(ctx context.Context) error {
		_, err := localcluster.RunPods(ctx, c.API(), image, nodes, localcluster.IgnoreStatus)
		return err
	})
}

// RunSmokeTest runs the demo's check of pods, their traffic, DNS, logs and exec. Nodes need the lab's busybox image.
func (c *testCluster) RunSmokeTest() {
	c.t.Helper()
	c.Logf("smoke check:\n%s", c.runCommand(c.newProcess(filepath.Join(binaries.RepositoryRoot(c.t), "examples", "demo", "smoke.sh"))))
}
