package units

import (
	"encoding/json"
	"slices"
)

// typeMeta identifies the API version and kind of a configuration file.
type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

const (
	authenticationConfigPath = kubernetesDir + "/authentication.yaml"
	encryptionConfigPath     = kubernetesDir + "/encryption.yaml"
)

// anonymousAuthentication is the anonymous section of an AuthenticationConfiguration.
type anonymousAuthentication struct {
	Enabled    bool                 `json:"enabled"`
	Conditions []anonymousCondition `json:"conditions"`
}

type anonymousCondition struct {
	Path string `json:"path"`
}

var healthEndpointsOnly = anonymousAuthentication{true, []anonymousCondition{{"/healthz"}, {"/livez"}, {"/readyz"}}}

// addAuthenticationConfig allows anonymous requests only to the health endpoints, for load balancers and probes.
func (b *machineBuilder) addAuthenticationConfig() string {
	b.addPublicFile(authenticationConfigPath, b.marshalYAML(struct {
		typeMeta
		Anonymous anonymousAuthentication `json:"anonymous"`
	}{typeMeta{"apiserver.config.k8s.io/v1", "AuthenticationConfiguration"}, healthEndpointsOnly}))
	return authenticationConfigPath
}

// encryptionEntry is an item of an EncryptionConfiguration's resources. The first provider encrypts, and all decrypt.
type encryptionEntry struct {
	Resources []string          `json:"resources"`
	Providers []json.RawMessage `json:"providers"`
}

func (e encryptionEntry) coversSecrets() bool {
	return slices.ContainsFunc(e.Resources, func(resource string) bool {
		return slices.Contains([]string{"secrets", "secrets.", "*.", "*.*"}, resource)
	})
}

// newEncryptionEntry encrypts Secrets in etcd. Unlike AES-GCM, secretbox needs no key rotation after a number of
// writes. The identity provider only reads unencrypted Secrets from a restored snapshot.
func (b *machineBuilder) newEncryptionEntry() encryptionEntry {
	type key struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	}
	type secretbox struct {
		Keys []key `json:"keys"`
	}
	return encryptionEntry{[]string{"secrets"}, []json.RawMessage{
		b.marshalJSON(map[string]secretbox{"secretbox": {[]key{{"key1", b.secrets.EncryptionKey()}}}}),
		b.marshalJSON(map[string]struct{}{"identity": {}}),
	}}
}

func (b *machineBuilder) addEncryptionConfig() string {
	return b.addControlPlaneSecret(encryptionConfigPath, b.marshalYAML(struct {
		typeMeta
		Resources []encryptionEntry `json:"resources"`
	}{typeMeta{"apiserver.config.k8s.io/v1", "EncryptionConfiguration"}, []encryptionEntry{b.newEncryptionEntry()}}))
}

// addAuditPolicy logs request metadata and never a body, which could contain a secret. It omits high-volume requests:
// health checks, leases, events, and the system components' reads of resources other than Secrets.
func (b *machineBuilder) addAuditPolicy() string {
	type resources struct {
		Group     string   `json:"group"`
		Resources []string `json:"resources"`
	}
	type rule struct {
		Level           string      `json:"level"`
		Users           []string    `json:"users,omitempty"`
		UserGroups      []string    `json:"userGroups,omitempty"`
		Verbs           []string    `json:"verbs,omitempty"`
		Resources       []resources `json:"resources,omitempty"`
		NonResourceURLs []string    `json:"nonResourceURLs,omitempty"`
	}
	reads := []string{"get", "list", "watch"}
	const path = kubernetesDir + "/audit-policy.yaml"
	b.addPublicFile(path, b.marshalYAML(struct {
		typeMeta
		OmitStages []string `json:"omitStages"`
		Rules      []rule   `json:"rules"`
	}{
		typeMeta{"audit.k8s.io/v1", "Policy"},
		[]string{"RequestReceived"},
		[]rule{
			{Level: "None", NonResourceURLs: []string{"/healthz*", "/livez*", "/readyz*"}},
			{Level: "None", Resources: []resources{{"coordination.k8s.io", []string{"leases"}}, {"", []string{"events"}}}},
			{Level: "Metadata", Resources: []resources{{"", []string{"secrets"}}}},
			{Level: "None", Verbs: reads, Users: []string{"system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"}},
			{Level: "None", Verbs: reads, UserGroups: []string{"system:nodes", "system:serviceaccounts:kube-system"}},
			{Level: "Metadata"},
		},
	}))
	return path
}
