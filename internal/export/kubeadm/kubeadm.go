// Package kubeadm exports a node's settings as kubeadm configuration, for machines that are set up with kubeadm instead.
package kubeadm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/machine"
)

// Export is the kubeadm input for one node.
type Export struct {
	// Config is the YAML for kubeadm init and kubeadm join. It contains bootstrap tokens.
	Config []byte
	// Files are the CAs and the other files that must exist on a control plane before kubeadm runs.
	Files []machine.File
	// Notes list the cluster file's settings that kubeadm does not support.
	Notes []string
}

type exporter struct {
	*project.Project
	Export
	node *cluster.Node
	// nodeMachine is the machine config that kubekiln would generate for the node. Files are copied from it.
	nodeMachine *machine.Machine
	err         error
}

// New exports a named node. A control plane gets the documents for init and join, and a worker only those for join.
func New(p *project.Project, name string) (*Export, error) {
	targets := p.Targets()
	i := slices.IndexFunc(targets, func(t project.Target) bool { return t.TargetID == project.NodeID(name) })
	if i < 0 {
		return nil, fmt.Errorf("the cluster file has no node named %q", name)
	}
	e := &exporter{Project: p, node: targets[i].Node}
	if e.node.Role == cluster.RoleEtcd {
		return nil, errors.New("kubeadm does not create dedicated etcd nodes; boot this node from kubekiln's output")
	}
	registration := e.buildRegistration()
	var documents []any
	if e.node.Role == cluster.RoleControlPlane {
		if e.nodeMachine, e.err = p.GenerateMachine(targets[i]); e.err != nil {
			return nil, e.err
		}
		documents = []any{e.buildInitConfiguration(registration), e.buildClusterConfiguration(), e.buildKubeletConfiguration(), proxyConfiguration{
			header{"kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration"}, "nftables", p.Cluster.ControlPlane.FeatureGates,
		}}
	}
	var parts [][]byte
	for _, document := range append(documents, e.buildJoinConfiguration(registration)) {
		text, err := yaml.Marshal(document)
		parts, e.err = append(parts, text), errors.Join(e.err, err)
	}
	e.Config = bytes.Join(parts, []byte("---\n"))
	return &e.Export, e.err
}

func (e *exporter) addNotef(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// getEndpoint falls back to the first control plane, because kubeadm's nodes support only one address.
func (e *exporter) getEndpoint() string {
	c := e.Cluster
	endpoint := c.APIEndpoint()
	if endpoint.Host == cluster.APIHostName {
		endpoint.Host = c.ListNodesByRole(cluster.RoleControlPlane)[0].AdvertiseAddress.String()
	}
	return endpoint.String()
}

func (e *exporter) getLocalAPIEndpoint() apiEndpoint {
	return apiEndpoint{e.node.AdvertiseAddress.String(), e.Cluster.ControlPlane.APIServer.Port}
}

// getTimeouts covers API calls too, since kubeadm waits for a starting API server with one of those.
func (e *exporter) getTimeouts() timeouts {
	timeout := e.Cluster.ControlPlane.Timeout.String()
	return timeouts{timeout, timeout}
}

func (e *exporter) buildInitConfiguration(r registration) initConfiguration {
	config := initConfiguration{
		header: header{apiVersion, "InitConfiguration"}, LocalAPIEndpoint: e.getLocalAPIEndpoint(), NodeRegistration: r, Timeouts: e.getTimeouts(),
	}
	settings := e.Cluster.BootstrapToken
	for _, role := range slices.Sorted(maps.Keys(e.Cluster.Roles)) {
		if cluster.IsWorkerRole(role) {
			config.BootstrapTokens = append(config.BootstrapTokens, bootstrapToken{
				Token: e.Secrets.Token(role).Value(), Description: "Joins the role " + role, TTL: settings.TTL.String(),
				// Without that group and both usages, kubeadm join could neither find the cluster nor get a certificate.
				Groups: append([]string{"system:bootstrappers:kubeadm:default-node-token"}, settings.Groups...),
				Usages: []string{"authentication", "signing"},
			})
		}
	}
	return config
}

func (e *exporter) buildJoinConfiguration(r registration) joinConfiguration {
	config := joinConfiguration{header: header{apiVersion, "JoinConfiguration"}, NodeRegistration: r, Timeouts: e.getTimeouts()}
	role := e.node.Role
	if role == cluster.RoleControlPlane {
		role, config.ControlPlane = cluster.RoleWorker, &joinControlPlane{e.getLocalAPIEndpoint()}
	}
	config.Discovery.BootstrapToken = tokenDiscovery{e.getEndpoint(), e.Secrets.Token(role).Value(), []string{e.Secrets.Fingerprint()}}
	return config
}

func (e *exporter) buildRegistration() registration {
	n := e.node
	r := registration{Name: n.Name, CRISocket: "unix://" + n.Runtime.Socket, Taints: []taint{}}
	for _, t := range n.Taints {
		r.Taints = append(r.Taints, taint(t))
	}
	controlPlaneTaint := taint{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}
	if n.Role == cluster.RoleControlPlane && !e.Cluster.ControlPlane.Schedulable && !slices.Contains(r.Taints, controlPlaneTaint) {
		r.Taints = append(r.Taints, controlPlaneTaint)
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if label := key + "=" + n.Labels[key]; strings.HasPrefix(key, "node-role.kubernetes.io/") {
			e.addNotef("a kubelet may not set its own role label: run kubectl label node %s %s", n.Name, label)
		} else {
			labels = append(labels, label)
		}
	}
	r.KubeletExtraArgs = e.mergeArgs("the kubelet", map[string]string{
		"node-ip": joinWithCommas(n.IPs()), "node-labels": strings.Join(labels, ","), "cloud-provider": n.CloudProvider.Name,
	}, n.Kubelet.Args)
	if n.Role != cluster.RoleControlPlane && len(n.Kubelet.Config) > 0 {
		e.addNotef("every kubelet gets the kubelet.config of the control plane that ran kubeadm init")
	}
	return r
}

func (e *exporter) buildKubeletConfiguration() map[string]any {
	config := map[string]any{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": e.node.Runtime.CgroupDriver}
	if gates := e.Cluster.ControlPlane.FeatureGates; len(gates) > 0 {
		config["featureGates"] = gates
	}
	maps.Copy(config, e.node.Kubelet.Config)
	return config
}

// mergeArgs merges overrides into the non-empty values of defaults, and returns the flags sorted by name.
func (e *exporter) mergeArgs(componentName string, defaults map[string]string, overrides cluster.Args) []arg {
	merged := map[string]string{}
	maps.Copy(merged, defaults)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	overrides.ApplyTo(merged)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if overrides.IsRemoved(name) && defaults[name] == "" {
			e.addNotef("if kubeadm starts %s with --%s, that flag cannot be removed", componentName, name)
		}
	}
	var list []arg
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		list = append(list, arg{name, merged[name]})
	}
	return list
}

func joinWithCommas[T fmt.Stringer](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.String()
	}
	return strings.Join(texts, ",")
}
