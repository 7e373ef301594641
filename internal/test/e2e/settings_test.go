//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/kubeadm"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
	"github.com/kubekiln/kubekiln/internal/test/ociarchive"
)

const settingsCluster = `
name: corp
kubernetes: 1.37.2
network: {nodes: 192.0.2.0/24, services: 10.152.184.0/24, domain: corp.local}
controlPlane:
  packaging: static-pods
  apiServer: {port: 7443, tokenFile: $corp/tokens.csv, admissionPlugins: AlwaysPullImages}
  etcd:
    external: {endpoints: "` + companyEtcd + `", ca: $corp/db-ca.crt, cert: $corp/db-client.crt, key: $corp/db-client.key}
pki:
  directory: /etc/corp/pki
  ca: {cert: $corp/cluster-chain.crt, key: $corp/cluster-ca.key}
  etcdCA: {cert: $corp/etcd-ca.crt, key: $corp/etcd-ca.key}
  frontProxyCA: {cert: $corp/front-proxy-ca.crt, key: $corp/front-proxy-ca.key}
images: {repository: "` + companyRegistry + `/k8s"}
registries:
  - {host: "` + companyRegistry + `", ca: $corp/registry-ca.crt, username: ` + companyUser + `, password: '` + registryPassword + `'}
addons:
  ingress: {httpPort: 80, httpsPort: 30443}
  manifests: [$corp/shop.yaml, "http://192.0.2.1:8000/ingress.yaml"]
machine:
  proxy: {https: 'http://` + companyUser + ":" + proxyPassword + "@" + companyProxy + `'}
  kubelet: {config: {maxPods: 42}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`

const shopManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
        - {name: web, image: "` + shopImage + `", command: [sh, -c, "echo open >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {selector: {app: shop}, ports: [{port: 8080}]}
`

const shopImage = companyRegistry + "/apps/busybox:1"

const shopIngress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules: [{host: shop.corp.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 8080}}}}]}}]
`

func TestSettings(t *testing.T) {
	t.Run("Company", bootInCompany)
	t.Run("Runtimes", bootPackagedRuntimes)
}

// bootInCompany boots static pods on a company's etcd and under its CA, with every image pulled from
// its registry through its proxy, and Traefik in front of its own manifests.
func bootInCompany(t *testing.T) {
	co := newCompany(t)
	co.writeFile("tokens.csv", "ci-0123456789,ci,1000,system:masters\n")
	co.writeFile("shop.yaml", shopManifest)
	c := newContainers(t, strings.ReplaceAll(settingsCluster, "$corp", co.dir))
	c.Timeout = 10 * time.Minute
	co.startServers(c)
	pushImages(c, co)
	go http.Serve(c.Segment.Listen("192.0.2.1:8000"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // It ends with the test.
		fmt.Fprint(w, shopIngress)
	}))

	cp1, w1 := c.Boot("cp1"), c.Boot("w1")
	if pods := c.WaitReady(2)[1].Status.Capacity.Pods(); pods.Value() != 42 {
		t.Errorf("the kubelet's capacity is %s pods, expected 42", pods)
	}
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		c.WaitUntil("the mirror pod of "+component, func() error {
			_, err := c.API().Pods("kube-system").Get(c.Ctx, component+"-cp1")
			return err
		})
		c.RunKubectl("-n", "kube-system", "wait", "--for=condition=Ready", "--timeout=5m", "pod/"+component+"-cp1")
	}
	if units := cp1.Run("systemctl list-units --all --plain --no-legend 'kube-*' 'etcd*'"); len(strings.Split(strings.TrimSpace(units), "\n")) != 1 {
		t.Errorf("the control plane should have kube-proxy as its only such unit:\n%s", units)
	}
	c.RunKubectl("create", "secret", "generic", "safe", "--from-literal=pin=opensesame")
	if stored := co.getEtcdValue(c, "/registry/secrets/default/safe"); !strings.Contains(stored, "k8s:enc:") || strings.Contains(stored, "opensesame") {
		t.Errorf("the company's etcd stores the Secret as %q", stored)
	}
	checkCompanyTrust(c, co)

	for url, address := range map[string]string{"http://shop.corp.test": "192.0.2.21:80", "https://shop.corp.test": "192.0.2.11:30443"} {
		transport := &http.Transport{
			// Traefik generates a certificate for an Ingress that specifies none.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return c.Segment.Dial(ctx, network, address)
			},
		}
		c.WaitUntil("Traefik to serve "+url+" at "+address, func() error {
			if status, body, err := httpGet(c.Ctx, transport, url); body != "open\n" {
				return fmt.Errorf("got %d %q: %w", status, body, err)
			}
			return nil
		})
	}
	t.Setenv("SMOKE_IMAGE", shopImage)
	c.RunSmokeTest()
	for _, m := range []*nspawn.Machine{cp1, w1} {
		if text := m.Journal() + m.Console(); strings.Contains(text, "$HOME") || strings.Contains(text, "%20%25n") || strings.Contains(text, "word $x") {
			t.Errorf("the logs of %s show a password", m.Name)
		}
	}
}

// checkCompanyTrust reaches the API with a static token, and verifies it against the company's root.
func checkCompanyTrust(c *containerCluster, co *company) {
	config := c.API().Config()
	config.CertData, config.KeyData, config.BearerToken = nil, nil, "ci-0123456789"
	client, err := kube.New(config)
	c.Must(err)
	_, err = client.Secrets("default").Get(c.Ctx, "safe")
	c.Must(err)

	conn, err := c.Segment.Dial(c.Ctx, "tcp", "192.0.2.11:7443")
	c.Must(err)
	secured := tls.Client(conn, &tls.Config{ServerName: "10.152.184.1", RootCAs: co.loadCertPool("cluster-ca")})
	defer secured.Close()
	c.Must(secured.Handshake())
	_, err = secured.ConnectionState().PeerCertificates[0].Verify(x509.VerifyOptions{
		DNSName: "kubernetes.default.svc.corp.local", Roots: co.loadCertPool("root"), Intermediates: co.loadCertPool("cluster-ca"),
	})
	c.Must(err)
}

// pushImages fills the registry with every image that the cluster uses.
func pushImages(c *containerCluster, co *company) {
	images, components := c.OpenProject().Release, kubeadm.BuildImages(c.t)
	archives := map[string]string{shopImage: filepath.Join(binaries.Dir(c.t), "busybox.tar")}
	for _, name := range []string{"pause", "coredns", "kube-network-policies"} {
		archives[images.Image(name)] = filepath.Join(binaries.Dir(c.t), name+".tar")
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		archives[images.Image(name)] = filepath.Join(components, name+".tar")
	}
	_, version, _ := strings.Cut(filepath.Base(images.Image("ingress")), ":v")
	archives[images.Image("ingress")] = buildTraefikArchive(c.t, version)
	for reference, archive := range archives {
		image, err := tarball.ImageFromPath(archive, nil)
		c.Must(err)
		co.pushImage(c, reference, image)
	}
	c.Logf("the registry has %d images", len(archives))
}

// buildTraefikArchive packs conda-forge's Traefik, which is missing from Debian. It needs the C library's loader.
func buildTraefikArchive(t *testing.T, version string) string {
	const loader = "/lib64/ld-linux-x86-64.so.2"
	return debian.GetOrBuild(t, "traefik", []string{version}, func(archive string) {
		prefix := filepath.Join(t.TempDir(), "traefik")
		binaries.Run(t, "micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", "traefik="+version)
		image := ociarchive.Image{
			Reference: "traefik:v" + version, Config: v1.Config{Entrypoint: []string{"/traefik"}},
			Files: map[string]string{"/traefik": filepath.Join(prefix, "bin", "traefik"), loader: loader},
		}
		if err := image.Write(archive, "amd64"); err != nil {
			t.Fatal(err)
		}
	})
}

func httpGet(ctx context.Context, transport http.RoundTripper, url string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := (&http.Client{Transport: transport, Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}
