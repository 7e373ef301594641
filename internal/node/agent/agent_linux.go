// Package agent is the daemon on every node. It runs the node's long-running controllers.
package agent

import (
	"context"
	"fmt"
	"net/url"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/agent/addons"
	"github.com/kubekiln/kubekiln/internal/node/agent/approver"
	"github.com/kubekiln/kubekiln/internal/node/agent/overlay"
	"github.com/kubekiln/kubekiln/internal/node/agent/vip"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

type agent struct {
	root   host.Root
	config *config.Node
	name   string

	controllers sync.WaitGroup
	client      *kube.Client
	// nodes includes this machine's Node, and all others if needsAllNodes.
	nodes *kube.WatchCache[corev1.Node]
	// records is set on a control plane.
	records *kube.WatchCache[corev1.ConfigMap]
}

// Run runs the node's controllers until ctx ends. A controller's failure does not affect the others.
func Run(ctx context.Context, root host.Root, n *config.Node) error {
	name, err := root.NodeName()
	if err != nil {
		return err
	}
	a := &agent{root: root, config: n, name: name}
	a.startController(ctx, "certificate renewal", a.renewCredentials)
	a.startController(ctx, "resolver", a.refreshResolver)
	a.startController(ctx, "slot trial", a.evaluateTrialBoot)
	a.startController(ctx, "API connection", a.startAPIControllers)
	a.controllers.Wait()
	return nil
}

func (a *agent) startController(ctx context.Context, name string, controller func(context.Context) error) {
	a.controllers.Go(func() { superviseController(ctx, name, controller) })
}

func (a *agent) getKubeconfigPath() string {
	if a.config.ControlPlane != nil {
		return config.AdminKubeconfig
	}
	return config.KubeletKubeconfig
}

// startAPIControllers starts the controllers that need the API, as soon as the node has a credential.
func (a *agent) startAPIControllers(ctx context.Context) error {
	// Failed attempts are not logged, because kubekiln-api.service already reports why the credential is missing.
	err := retry.Policy{Backoff: retry.Adaptive()}.Do(ctx, func() (err error) {
		a.client, err = kube.Open(a.root.Path(a.getKubeconfigPath()))
		return err
	})
	if err != nil {
		return err
	}
	a.nodes = a.watchNodes(ctx)
	a.startController(ctx, "boot progress", a.logBootProgress)
	a.startController(ctx, "node status", a.publishStatus)
	if len(a.config.APIServers) > 0 {
		a.startController(ctx, "API server list", a.syncAPIServerHosts)
	}
	if a.config.Name == "" {
		a.startController(ctx, "re-registration", a.reregisterAfterRemoval)
	}
	if a.config.PodNetwork {
		a.startController(ctx, "pod network", a.runPodNetwork)
	}
	if a.config.ControlPlane != nil {
		a.records = approver.WatchRecords(ctx, a.client)
		a.startController(ctx, "bootstrap", a.applyBootstrap)
		a.startController(ctx, "approval", a.runApprover)
		a.startController(ctx, "loopback certificate", a.renewLoopbackCertificate)
		a.startController(ctx, "node removal", a.removeUnreachableNodes)
		if a.config.ControlPlane.VIP.IsValid() {
			a.startController(ctx, "VIP", a.runVIPElection)
		}
	}
	return nil
}

func (a *agent) refreshResolver(ctx context.Context) error {
	return runReconcileLoop(ctx, "update the pods' resolver file", func() (triggers, error) { return triggers{}, a.root.UpdateResolvConf() })
}

func (a *agent) runPodNetwork(ctx context.Context) error {
	network := overlay.Network{Root: a.root, Config: a.config, Name: a.name}
	return runReconcileLoop(ctx, "reconcile the pod network", func() (triggers, error) {
		// During an API outage, the last known Nodes are used.
		nodes, changed, _ := a.nodes.Snapshot()
		return triggers{changed}, network.Sync(nodes)
	})
}

func (a *agent) applyBootstrap(ctx context.Context) error {
	if err := addons.Run(ctx, a.client, a.root.Path(config.BootstrapDir), a.config.ControlPlane); err != nil {
		return fmt.Errorf("bootstrap the cluster: %w", err)
	}
	return nil
}

func (a *agent) runApprover(ctx context.Context) error {
	csrs := a.client.CSRs().StartWatch(ctx)
	return runReconcileLoop(ctx, "review the kubelets' CSRs and role labels", func() (triggers, error) {
		requests, requestsChanged, requestsStale := csrs.Snapshot()
		nodes, nodesChanged, nodesStale := a.nodes.Snapshot()
		records, recordsChanged, recordsStale := a.records.Snapshot()
		var err error
		if requestsStale == nil && nodesStale == nil && recordsStale == nil {
			err = approver.Review(ctx, a.client, a.config, requests, nodes, approver.IndexRecords(records))
		}
		return triggers{requestsChanged, nodesChanged, recordsChanged}, err
	})
}

func (a *agent) runVIPElection(ctx context.Context) error {
	return vip.Run(ctx, a.client, a.name, a.config.ControlPlane.VIP, a.config.Addresses)
}

func (a *agent) syncAPIServerHosts(ctx context.Context) error {
	server, err := url.Parse(a.client.Server())
	if err != nil {
		return fmt.Errorf("parse the API server's URL: %w", err)
	}
	servers := apiServers{root: a.root, configured: a.config.APIServers, port: server.Port()}
	controlPlanes := a.watchControlPlanes(ctx)
	return runReconcileLoop(ctx, "list the API servers in /etc/hosts", func() (triggers, error) {
		nodes, changed, stale := controlPlanes.Snapshot()
		err := servers.syncHostsFile(ctx, nodes, stale == nil)
		if stale != nil {
			// Every failed attempt to reconnect counts as a change, and need not cause a probe.
			retry.Sleep(ctx, probeTimeout)
		}
		return triggers{changed}, err
	})
}
