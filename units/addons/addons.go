// Package addons builds the manifests that the control plane applies at bootstrap: RBAC bindings, tokens, DNS, the
// CNI's pods, ingress and the user's manifests.
package addons

import (
	"fmt"
	"io/fs"

	"go.yaml.in/yaml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
)

// Bootstrap contains all manifests to apply. Files and remote manifests are applied in name order.
type Bootstrap struct {
	Files  []machine.File
	Remote []config.RemoteManifest
}

// object is a Kubernetes API object.
type object = any

// Render returns the bootstrap manifests of c. The result does not depend on which workers are listed.
func Render(c *cluster.Cluster, s *pki.Secrets, r *release.Set) (Bootstrap, error) {
	var b Bootstrap
	for _, m := range []struct {
		name    string
		mode    fs.FileMode
		objects []object
	}{
		{"10-access", 0o644, append(buildAccessBindings(), newPrivilegedNamespace(metav1.NamespaceSystem))},
		{"11-tokens", 0o600, buildTokenSecrets(c, s)},
		{"20-network-policy", 0o644, buildNetworkPolicyController(c, r)},
		{"30-coredns", 0o644, buildCoreDNS(c, r)},
		{"31-node-local-dns", 0o644, buildNodeLocalDNS(c, r)},
		{"32-dns-autoscaler", 0o644, buildDNSAutoscaler(c, r)},
		{"40-traefik", getIngressFileMode(c.Addons.Ingress), buildTraefik(c, r)},
	} {
		if len(m.objects) == 0 {
			continue
		}
		data, err := Marshal(m.objects...)
		if err != nil {
			return b, fmt.Errorf("encode %s: %w", m.name, err)
		}
		b.Files = append(b.Files, machine.File{Path: config.BootstrapDir + "/" + m.name + ".yaml", Mode: m.mode, Content: data})
	}
	if c.Network.CNI == cluster.CNICalico {
		b.Remote = append(b.Remote, buildCalicoManifest(c, r))
	}
	if ingress := c.Addons.Ingress; ingress != nil && ingress.Controller == "nginx" {
		b.Remote = append(b.Remote, buildIngressNginxManifest(c, r))
	}
	b.addUserManifests(c.Addons.Manifests, r)
	return b, nil
}

// addUserManifests adds the user's manifests in the order of manifests. The files are private, because they may contain Secrets.
func (b *Bootstrap) addUserManifests(manifests []cluster.Manifest, r *release.Set) {
	count := 0
	nextFileName := func() string {
		count++
		return fmt.Sprintf("50-own-%05d.yaml", count)
	}
	for _, m := range manifests {
		if m.URL != "" {
			b.Remote = append(b.Remote, newRemoteManifest(nextFileName(), m.URL, r))
		}
		for _, f := range m.Files {
			b.Files = append(b.Files, machine.File{Path: config.BootstrapDir + "/" + nextFileName(), Mode: 0o600, Content: f.Data})
		}
	}
}

func newRemoteManifest(name, manifest string, r *release.Set) config.RemoteManifest {
	d := r.ResolveManifest(manifest)
	return config.RemoteManifest{Name: name, URL: d.URL, Origin: d.Origin, SHA256: d.SHA256}
}

// Marshal encodes Kubernetes objects as a stream of YAML documents.
func Marshal(objects ...object) ([]byte, error) {
	var out []byte
	for _, o := range objects {
		data, err := MarshalDocument(o)
		if err != nil {
			return nil, err
		}
		out = append(append(out, "---\n"...), data...)
	}
	return out, nil
}

// MarshalDocument encodes an object or a component's config as YAML, without the empty status field of its Go type.
// sigs.k8s.io/yaml produces the same output more slowly, because it parses JSON with a YAML parser.
func MarshalDocument(o object) ([]byte, error) {
	data, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	delete(fields, "status")
	return yaml.Marshal(fields)
}
