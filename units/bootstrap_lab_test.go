//go:build lab

package units

import (
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestAPIServerAcceptsEveryManifest(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane: {packaging: static-pods, apiServer: {logFile: /var/log/kube-apiserver.log}}
addons: {nodeLocalDNS: true, dnsAutoscaler: true, ingress: {httpPort: 80, httpsPort: 30443}}
`), "cp1")
	api := kubetest.Start(t, "--service-cluster-ip-range=10.96.0.0/12", "--allow-privileged", "--disable-admission-plugins=ServiceAccount")
	manifests := 0
	for _, f := range m.Files {
		if !strings.HasPrefix(f.Path, config.BootstrapDir) && !strings.HasPrefix(f.Path, staticPodDir) {
			continue
		}
		manifests++
		for _, object := range testutil.Must(kube.Decode(f.Content)) {
			if err := api.Apply(t.Context(), object); err != nil {
				t.Errorf("%s: %s %s: %v", f.Path, object.GetKind(), object.GetName(), err)
			}
		}
	}
	if manifests != 10 {
		t.Errorf("got %d manifests, expected seven add-ons and three static pods", manifests)
	}
}
