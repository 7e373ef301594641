//go:build lab

package pin

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// servePublishedFile is the fake server of every publisher. A file's content is its name.
func servePublishedFile(w http.ResponseWriter, r *http.Request) {
	listed := map[string]string{"SHA256SUMS": "etcd-v3.7.4-linux-amd64.tar.gz", "runc.sha256sum": "runc.amd64"}
	switch name := path.Base(r.URL.Path); {
	case listed[name] != "":
		fmt.Fprintf(w, "%s  %s\n", hashString(listed[name]), listed[name])
	case strings.HasPrefix(path.Ext(name), ".sha256"):
		fmt.Fprint(w, hashString(strings.TrimSuffix(name, path.Ext(name))))
	default:
		fmt.Fprint(w, name)
	}
}

// startIsolatedProxy returns the environment variables of a proxy that connects every host to servePublishedFile only.
func startIsolatedProxy(t *testing.T, dir string) []string {
	publisher := httptest.NewUnstartedServer(http.HandlerFunc(servePublishedFile))
	public, key, err := ed25519.GenerateKey(nil)
	testutil.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"dl.k8s.io", "github.com"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	testutil.NoError(t, err)
	publisher.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	publisher.StartTLS()
	t.Cleanup(publisher.Close)
	trusted := filepath.Join(dir, "publisher.crt")
	testutil.NoError(t, os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", publisher.Listener.Addr().String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	t.Cleanup(proxy.Close)
	return []string{"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + trusted, "HOME=" + dir}
}

func TestLockThroughAProxyAndThenBuild(t *testing.T) {
	dir := t.TempDir()
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer images.Close()
	var pause string
	for _, image := range []string{"coredns:v1.14.7", "kube-network-policies:v0.8.0", "pause:3.10.2"} {
		pause = pushRandomImage(t, images.Listener.Addr().String()+"/"+image)
	}
	testutil.NoError(t, os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(`name: a
kubernetes: 1.37.2
artifacts: {mirror: "https://files.example.com"}
images: {repository: "`+images.Listener.Addr().String()+`"}
roles: {old: {os: debian, runtime: {name: docker}}}
nodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]
`), 0o600))
	env := startIsolatedProxy(t, dir)
	kubekiln := func(succeed bool, expected string, args ...string) {
		t.Helper()
		cmd := exec.Command(filepath.Join(binaries.BuildCommands(t), "kubekiln"), args...)
		cmd.Dir, cmd.Env = dir, env
		if out, err := cmd.CombinedOutput(); (err == nil) != succeed || !strings.Contains(string(out), expected) {
			t.Fatalf("%s: %v, and no %q in\n%s", args, err, expected, out)
		}
	}
	kubekiln(false, "kubekiln lock", "build", "cluster.yaml")
	kubekiln(true, "Pinned 11 downloads and 3 images", "lock", "cluster.yaml")
	kubekiln(true, "Serve mirror at", "lock", "cluster.yaml", "--mirror", "mirror")
	if rules, _ := os.ReadFile(filepath.Join(dir, ".gitignore")); string(rules) != "/mirror\n" {
		t.Errorf(".gitignore contains %q, expected the mirror directory", rules)
	}
	kubekiln(true, "/pause:3.10.2\n", "push", "cluster.yaml", "mirror")
	kubekiln(false, "lock --mirror collects them", "push", "cluster.yaml", "elsewhere")
	kubekiln(true, "Wrote", "build", "cluster.yaml")

	userData, err := os.ReadFile(filepath.Join(dir, "out/nodes/cp1/user-data"))
	testutil.NoError(t, err)
	for _, expected := range []string{hashString("kubelet"), hashString("runc.amd64"), "pause:3.10.2@" + pause} {
		if !strings.Contains(string(userData), expected) {
			t.Errorf("the user data does not contain %s", expected)
		}
	}
	mirrorURLs := regexp.MustCompile(`https://files\.example\.com/([^"\s]+)`).FindAllSubmatch(userData, -1)
	if len(mirrorURLs) < 10 {
		t.Errorf("only %d files are downloaded from the mirror", len(mirrorURLs))
	}
	for _, name := range mirrorURLs {
		_, err := os.Stat(filepath.Join(dir, "mirror", string(name[1])))
		testutil.NoError(t, err)
	}
}
