//go:build lab

package units

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubekiln/kubekiln/internal/admin/podexec"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

const restrictedByDefault = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: restricted}
`

// getServerFlags returns the machine's API server flags with the given names, with their files copied to a temporary directory.
func getServerFlags(t *testing.T, m machineFixture, names ...string) (flags []string) {
	unit, _ := m.getContent(apiServerUnit)
	for _, name := range names {
		value := regexp.MustCompile(`--` + name + `=(\S+)`).FindStringSubmatch(unit)[1]
		if content, isFile := m.getContent(value); isFile {
			value = filepath.Join(t.TempDir(), name)
			testutil.WriteFile(t, value, content, 0o600)
		}
		flags = append(flags, "--"+name+"="+value)
	}
	return flags
}

func TestAPIServerEnforcesRestrictionsWithUserConfig(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane:
  apiServer:
    tokenFile: tokens.csv
    args:
      authentication-config: /etc/custom/authentication.yaml
      admission-control-config-file: /etc/custom/admission.yaml
      encryption-provider-config: /etc/custom/encryption.yaml
      enable-admission-plugins: AlwaysPullImages
addons: {nodeLocalDNS: true, dnsAutoscaler: true, ingress: {httpPort: 80}}
machine:
  files:
    - {path: /etc/custom/authentication.yaml, source: authentication.yaml}
    - {path: /etc/custom/admission.yaml, source: admission.yaml}
    - {path: /etc/custom/encryption.yaml, source: encryption.yaml}
`, "authentication.yaml", oidcConfig, "admission.yaml", restrictedByDefault, "encryption.yaml", configMapEncryption,
		"tokens.csv", "token,user,uid,groups\r\nhunter2,alice,1001,system:masters\r\n"), "cp1")
	api := kubetest.Start(t, append(getServerFlags(t, m, "authentication-config", "admission-control-config-file",
		"encryption-provider-config", "enable-admission-plugins", "token-auth-file"), "--disable-admission-plugins=ServiceAccount")...)

	t.Run("authentication", func(t *testing.T) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(api.PKI.CA(pki.ClusterCA).Cert)
		client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		for _, c := range []struct {
			path, token    string
			expectedStatus int
		}{
			{"/livez", "", http.StatusOK}, {"/version", "", http.StatusUnauthorized},
			{"/version", "hunter2", http.StatusOK}, {"/version", "token", http.StatusUnauthorized},
		} {
			request := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, api.Server()+c.path, nil))
			if c.token != "" {
				request.Header.Set("Authorization", "Bearer "+c.token)
			}
			response, err := client.Do(request)
			testutil.NoError(t, err)
			if response.Body.Close(); response.StatusCode != c.expectedStatus {
				t.Errorf("GET %s with token %q: status is %d, expected %d", c.path, c.token, response.StatusCode, c.expectedStatus)
			}
		}
	})

	t.Run("NodeRestriction", func(t *testing.T) {
		pair := api.IssueCertificate("system:node:w1", "system:nodes")
		nodes := api.NewClient(pki.Kubeconfig{Pair: pair}).Nodes()
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w1", Labels: map[string]string{nodeRolePrefix + "control-plane": ""}}}
		if _, err := nodes.Create(t.Context(), node); !apierrors.IsForbidden(err) {
			t.Fatalf("a node registers with a role label: error is %v, expected Forbidden", err)
		}
		node.Labels = nil
		testutil.Must(nodes.Create(t.Context(), node))
	})

	t.Run("Pod Security", func(t *testing.T) {
		pods := []*corev1.Pod{podexec.New(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cp1"}}, "etcd", "pause")}
		for _, f := range m.Files {
			if strings.HasPrefix(f.Path, config.BootstrapDir) {
				pods = append(pods, applyManifest(t, api, f.Content)...)
			}
		}
		if len(pods) != 6 {
			t.Errorf("there are %d pods, expected the command's and five add-ons", len(pods))
		}
		api.WaitUntil("the admission of every pod in kube-system", func() error {
			for _, pod := range pods {
				if _, err := api.Pods(metav1.NamespaceSystem).Create(t.Context(), pod); err != nil {
					return fmt.Errorf("%s: %w", pod.GenerateName, err)
				}
			}
			return nil
		})
		if _, err := api.Pods(metav1.NamespaceDefault).Create(t.Context(), pods[0]); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			t.Errorf("a host-network pod in the namespace default: error is %v, expected a Pod Security violation", err)
		}
	})
}

// applyManifest applies every object, and returns a pod for each pod template.
func applyManifest(t *testing.T, api *kubetest.API, manifest []byte) (pods []*corev1.Pod) {
	for _, object := range testutil.Must(kube.Decode(manifest)) {
		testutil.NoError(t, api.Apply(t.Context(), object))
		if template, found, _ := unstructured.NestedMap(object.Object, "spec", "template"); found {
			pod := &corev1.Pod{}
			testutil.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(template, pod))
			pod.GenerateName = object.GetName() + "-"
			pods = append(pods, pod)
		}
	}
	return pods
}
