package units

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	apiServerName = "kube-apiserver"
	auditDir      = "/var/log/kubernetes/audit"
)

// cipherSuites are for TLS 1.2: Go's default, without the CBC modes.
var cipherSuites = []string{
	"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
	"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
}

func (b *machineBuilder) buildAPIServer() component {
	c, api := b.cluster, b.cluster.ControlPlane.APIServer
	plugins := api.AdmissionPlugins
	if !slices.Contains(plugins, "NodeRestriction") {
		plugins = append([]string{"NodeRestriction"}, plugins...)
	}
	f := flags{
		"advertise-address":        b.node.AdvertiseAddress.String(),
		"secure-port":              strconv.Itoa(api.Port),
		"tls-cert-file":            b.getCertPath(pki.APIServer),
		"tls-private-key-file":     b.getKeyPath(pki.APIServer),
		"tls-cipher-suites":        strings.Join(cipherSuites, ","),
		"allow-privileged":         "true",
		"authorization-mode":       strings.Join(api.AuthorizationModes, ","),
		"enable-admission-plugins": strings.Join(plugins, ","),
		"service-cluster-ip-range": joinWithCommas(c.Network.Services),
		"service-node-port-range":  c.Network.NodePorts.String(),

		"kubelet-certificate-authority":   b.getCACertPath(pki.ClusterCA),
		"kubelet-client-certificate":      b.getCertPath(pki.APIServerKubeletClient),
		"kubelet-client-key":              b.getKeyPath(pki.APIServerKubeletClient),
		"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",

		// Open watches would otherwise delay each shutdown by a minute.
		"shutdown-watch-termination-grace-period": "2s",

		"encryption-provider-config": b.addEncryptionConfig(),

		"audit-policy-file":   b.addAuditPolicy(),
		"audit-log-path":      auditDir + "/audit.log",
		"audit-log-maxage":    "30",
		"audit-log-maxbackup": "10",
		"audit-log-maxsize":   "100",
	}
	if api.BindAddress.IsValid() {
		f["bind-address"] = api.BindAddress.String()
	}
	for _, extraFlags := range []flags{
		b.buildAuthenticationFlags(), b.buildServiceAccountFlags(), b.buildAggregationFlags(), b.buildEtcdClientFlags(),
	} {
		maps.Copy(f, extraFlags)
	}

	server := component{
		name: apiServerName, description: "Kubernetes API server",
		flags: f, settings: api.Component, supportsSdNotify: true, writableDirs: []string{auditDir}, logFile: api.LogFile,
		healthAddress: b.getLocalAPIAddress(), cpuRequest: "250m",
		singleCPUFlags: singleCPUAPIServerFlags,
	}
	if api.AnonymousAuth == nil || *api.AnonymousAuth {
		server.livenessPath, server.readinessPath = "/livez", "/readyz"
	}
	if b.runsEtcd() {
		server.after = []string{etcdUnit}
	}
	return server
}

func (b *machineBuilder) buildAuthenticationFlags() flags {
	api := b.cluster.ControlPlane.APIServer
	f := flags{"client-ca-file": b.getCACertPath(pki.ClusterCA), "enable-bootstrap-token-auth": "true"}
	if api.AnonymousAuth == nil {
		f["authentication-config"] = b.addAuthenticationConfig()
	} else {
		f["anonymous-auth"] = strconv.FormatBool(*api.AnonymousAuth)
	}
	if api.TokenFile.Path != "" {
		f["token-auth-file"] = b.addControlPlaneSecret(path.Join(kubernetesDir, "tokens.csv"), api.TokenFile.Data)
	}
	return f
}

func (b *machineBuilder) buildServiceAccountFlags() flags {
	private, public := b.secrets.ServiceAccountKey()
	b.addPublicFile(b.getPKIPath("sa.pub"), public)
	return flags{
		"service-account-issuer":           b.cluster.ControlPlane.APIServer.ServiceAccountIssuer,
		"service-account-key-file":         b.getPKIPath("sa.pub"),
		"service-account-signing-key-file": b.addControlPlaneSecret(b.getKeyPath("sa"), private),
		// A pod's token would otherwise be valid for a year instead of an hour.
		"service-account-extend-token-expiration": "false",
	}
}

// buildAggregationFlags configures request-header authentication, for extension API servers and for a user-provided proxy.
func (b *machineBuilder) buildAggregationFlags() flags {
	headers := b.cluster.ControlPlane.APIServer.RequestHeaders
	f := flags{
		"proxy-client-cert-file":             b.getCertPath(pki.FrontProxyClient),
		"proxy-client-key-file":              b.getKeyPath(pki.FrontProxyClient),
		"requestheader-client-ca-file":       b.getCACertPath(pki.FrontProxyCA),
		"requestheader-allowed-names":        pki.FrontProxyUser,
		"requestheader-username-headers":     joinHeaderNames(headers.User, "X-Remote-User"),
		"requestheader-group-headers":        joinHeaderNames(headers.Group, "X-Remote-Group"),
		"requestheader-extra-headers-prefix": joinHeaderNames(headers.ExtraPrefix, "X-Remote-Extra-"),
	}
	if headers.CA.Path != "" {
		bundle := b.getCertPath("request-header-ca")
		b.addPublicFile(bundle, slices.Concat(b.secrets.CA(pki.FrontProxyCA).Cert, headers.CA.Data))
		f["requestheader-client-ca-file"] = bundle
		// The common name in the proxy's certificate is unknown, and both CAs sign only proxy certificates.
		delete(f, "requestheader-allowed-names")
	}
	return f
}

// joinHeaderNames lists the custom header before the standard header, which the aggregation layer always sends.
func joinHeaderNames(custom, standard string) string {
	if custom == "" || custom == standard {
		return standard
	}
	return custom + "," + standard
}

func (b *machineBuilder) buildEtcdClientFlags() flags {
	f := flags{
		"etcd-cafile":   b.getCACertPath(pki.EtcdCA),
		"etcd-certfile": b.getCertPath(pki.APIServerEtcdClient),
		"etcd-keyfile":  b.getKeyPath(pki.APIServerEtcdClient),
	}
	var servers []string
	if external := b.cluster.ControlPlane.Etcd.External; external != nil {
		servers = external.Endpoints
		b.addPublicFile(b.getCACertPath(pki.EtcdCA), external.CA.Data)
		b.addKeyPair(pki.APIServerEtcdClient, pki.KeyPair{Cert: external.Cert.Data, Key: external.Key.Data}, b.getLeafOwner(pki.APIServerEtcdClient))
	}
	for _, n := range b.etcdMembers {
		servers = append(servers, formatEtcdURL(n, config.EtcdClientPort))
	}
	f["etcd-servers"] = strings.Join(slices.Sorted(slices.Values(servers)), ",")
	return f
}

// addControlPlaneSecret adds a file that only the control plane's account reads, and returns its path.
func (b *machineBuilder) addControlPlaneSecret(path string, content []byte) string {
	b.addSecretFile(path, content, toFileOwner(b.cluster.ControlPlane.User))
	return path
}

func formatEtcdURL(n *cluster.Node, port int) string {
	return "https://" + cluster.HostPort{Host: n.Addresses[0].IP.String(), Port: port}.String()
}
