package kubeadm

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

func (e *exporter) buildClusterConfiguration() clusterConfiguration {
	c := e.Cluster
	config := clusterConfiguration{
		header:      header{apiVersion, "ClusterConfiguration"},
		ClusterName: c.Name, KubernetesVersion: "v" + c.Kubernetes.String(), ControlPlaneEndpoint: e.getEndpoint(),
		CertificatesDir: c.PKI.Directory, EncryptionAlgorithm: strings.ToUpper(string(c.PKI.Algorithm)),
		ImageRepository: c.Images.Repository,
		Networking:      networking{c.Network.Domain, joinWithCommas(c.Network.Pods), joinWithCommas(c.Network.Services)},
		DNS:             e.getDNSImage(),
		APIServer:       e.buildAPIServer(),
		Scheduler:       e.buildScheduler(),
	}
	config.ControllerManager = e.buildComponent("kube-controller-manager", map[string]string{}, c.ControlPlane.ControllerManager)
	config.Proxy.Disabled = !c.Network.KubeProxy
	config.Etcd.Local, config.Etcd.External = e.buildEtcd()
	for _, name := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.pub", "sa.key"} {
		e.exportPKIFile(name)
	}
	if c.VIP.IsValid() {
		e.addNotef("kubeadm does not manage the VIP %s: run keepalived or kube-vip first", c.VIP)
	} else if members := c.ListNodesByRole(cluster.RoleControlPlane); len(members) > 1 && c.Endpoint.Host == "" {
		e.addNotef("without an endpoint every node depends on %s: run kubeadm init there", members[0].Name)
	}
	return config
}

// exportFile adds file from the node's machine config to the export, with mode 0600, and returns its path.
func (e *exporter) exportFile(file string) string {
	i := slices.IndexFunc(e.nodeMachine.Files, func(f machine.File) bool { return f.Path == file })
	if i < 0 {
		e.err = errors.Join(e.err, fmt.Errorf("node %s has no %s to export", e.node.Name, file))
	} else {
		e.Files = append(e.Files, machine.File{Path: file, Content: e.nodeMachine.Files[i].Content, Mode: 0o600})
	}
	return file
}

func (e *exporter) exportPKIFile(name string) string {
	return e.exportFile(path.Join(e.Cluster.PKI.Directory, name))
}

// getDNSImage returns the configured CoreDNS image. For the other images, kubeadm supports only the repository.
func (e *exporter) getDNSImage() (dns image) {
	names := e.Cluster.Images.Names
	for _, name := range slices.Sorted(maps.Keys(names)) {
		reference, _, _ := strings.Cut(e.Release.Image(name), "@")
		if tag, ok := strings.CutPrefix(path.Base(reference), "coredns:"); ok && name == "coredns" {
			dns = image{path.Dir(reference), tag}
		} else if names[name] != "" {
			e.addNotef("kubeadm has no setting for the image name of %s", name)
		}
	}
	return dns
}

func (e *exporter) buildEtcd() (*localEtcd, *externalEtcd) {
	settings := e.Cluster.ControlPlane.Etcd
	ca, dedicated := e.exportPKIFile(string(pki.EtcdCA)+".crt"), e.Cluster.ListNodesByRole(cluster.RoleEtcd)
	if settings.External == nil && len(dedicated) == 0 {
		e.exportPKIFile(string(pki.EtcdCA) + ".key")
		return &localEtcd{settings.DataDir, e.mergeArgs("etcd", nil, settings.Args)}, nil
	}
	external := &externalEtcd{CAFile: ca, CertFile: e.exportPKIFile(pki.APIServerEtcdClient + ".crt"), KeyFile: e.exportPKIFile(pki.APIServerEtcdClient + ".key")}
	if settings.External != nil {
		external.Endpoints = settings.External.Endpoints
	}
	for _, n := range dedicated {
		external.Endpoints = append(external.Endpoints, "https://"+cluster.HostPort{Host: n.Addresses[0].IP.String(), Port: config.EtcdClientPort}.String())
	}
	return nil, external
}

func (e *exporter) buildAPIServer() component {
	c, api := e.Cluster, e.Cluster.ControlPlane.APIServer
	flags := map[string]string{
		"authorization-mode":                 strings.Join(api.AuthorizationModes, ","),
		"enable-admission-plugins":           joinWithRequired(api.AdmissionPlugins, "NodeRestriction"),
		"service-account-issuer":             api.ServiceAccountIssuer,
		"service-node-port-range":            c.Network.NodePorts.String(),
		"requestheader-username-headers":     joinWithRequired([]string{api.RequestHeaders.User}, "X-Remote-User"),
		"requestheader-group-headers":        joinWithRequired([]string{api.RequestHeaders.Group}, "X-Remote-Group"),
		"requestheader-extra-headers-prefix": joinWithRequired([]string{api.RequestHeaders.ExtraPrefix}, "X-Remote-Extra-"),
	}
	if api.BindAddress.IsValid() {
		flags["bind-address"] = api.BindAddress.String()
	}
	if api.AnonymousAuth != nil && !*api.AnonymousAuth {
		e.addNotef("anonymous requests stay enabled: kubeadm's probes and kubeadm join need them")
	}
	if api.LogFile != "" {
		e.addNotef("the API server logs to its pod, not to %s", api.LogFile)
	}
	if api.RequestHeaders.CA.Path != "" {
		flags["requestheader-client-ca-file"] = e.exportPKIFile("request-header-ca.crt")
		e.addNotef("add the name in your proxy's certificate to the API server's --requestheader-allowed-names")
	}
	var files []string
	if api.TokenFile.Path != "" {
		flags["token-auth-file"] = e.exportFile("/etc/kubernetes/tokens.csv")
		files = append(files, flags["token-auth-file"])
	}
	server := e.buildComponent("kube-apiserver", flags, api.Component, files...)
	server.CertSANs = pki.APINames(c)
	return server
}

// joinWithRequired joins values with commas, and appends required if it is missing.
func joinWithRequired(values []string, required string) string {
	if !slices.Contains(values, required) {
		values = append(slices.Clip(values), required)
	}
	return strings.Join(values, ",")
}

func (e *exporter) buildScheduler() component {
	settings := e.Cluster.ControlPlane.Scheduler
	if settings.Config.Path == "" && !settings.TopoLVM {
		return e.buildComponent("kube-scheduler", map[string]string{}, settings.Component)
	}
	config := e.exportFile("/etc/kubernetes/scheduler.yaml")
	return e.buildComponent("kube-scheduler", map[string]string{"config": config}, settings.Component, config)
}

// buildComponent adds the flags that all three components share, and mounts files in addition to the user's volumes.
func (e *exporter) buildComponent(componentName string, flags map[string]string, settings cluster.Component, files ...string) component {
	controlPlane := e.Cluster.ControlPlane
	var gates []string
	for _, name := range slices.Sorted(maps.Keys(controlPlane.FeatureGates)) {
		gates = append(gates, name+"="+strconv.FormatBool(controlPlane.FeatureGates[name]))
	}
	flags["feature-gates"], flags["v"], flags["profiling"] = strings.Join(gates, ","), strconv.Itoa(controlPlane.Verbosity), "false"
	c := component{ExtraArgs: e.mergeArgs(componentName, flags, settings.Args)}
	for i, v := range settings.Volumes {
		c.ExtraVolumes = append(c.ExtraVolumes, volume{Name: fmt.Sprint("volume-", i), HostPath: v.HostPath, MountPath: v.MountPath, ReadOnly: v.ReadOnly})
	}
	for i, file := range files {
		c.ExtraVolumes = append(c.ExtraVolumes, volume{fmt.Sprint("file-", i), file, file, true, "File"})
	}
	return c
}
