package units

import (
	"bytes"
	"maps"

	"github.com/kubekiln/kubekiln/pki"
)

func (b *machineBuilder) buildControllerManager() component {
	const stateDir = "/var/lib/kube-controller-manager"
	network := b.cluster.Network
	c := b.newClientComponent("kube-controller-manager", pki.ControllerManager, 10257)
	c.description, c.cpuRequest = "Kubernetes controller manager", "200m"
	c.settings, c.needsCAKey, c.writableDirs = b.cluster.ControlPlane.ControllerManager, true, []string{stateDir}
	// Pods receive the complete chain of a corporate CA, because OpenSSL does not trust an intermediate CA without its root.
	rootCAPath := b.getCACertPath(pki.ClusterCA)
	if bundle := b.secrets.TrustBundle(pki.ClusterCA); !bytes.Equal(bundle, b.secrets.CA(pki.ClusterCA).Cert) {
		rootCAPath = b.getCertPath("ca-chain")
		b.addPublicFile(rootCAPath, bundle)
	}
	maps.Copy(c.flags, flags{
		"cluster-name":                     b.cluster.Name,
		"controllers":                      "*,bootstrapsigner,tokencleaner,-csrapproving",
		"allocate-node-cidrs":              "true",
		"cluster-cidr":                     joinWithCommas(network.Pods),
		"service-cluster-ip-range":         joinWithCommas(network.Services),
		"root-ca-file":                     rootCAPath,
		"cluster-signing-cert-file":        b.getCACertPath(pki.ClusterCA),
		"cluster-signing-key-file":         b.getKeyPath(string(pki.ClusterCA)),
		"service-account-private-key-file": b.getKeyPath("sa"),
		"use-service-account-credentials":  "true",
		// The default is under /usr, which may be read-only.
		"flex-volume-plugin-dir": stateDir + "/volumeplugins",
		// At the default of 20 QPS, creating the controllers' service accounts delays the first pod.
		"kube-api-qps":   "100",
		"kube-api-burst": "200",
	})
	return c
}
