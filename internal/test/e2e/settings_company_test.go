//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

// The company's servers are on the segment's own host. The registry listens on its loopback, and only
// the proxy knows its name.
const (
	companyEtcd      = "https://192.0.2.1:2379"
	companyProxy     = "192.0.2.1:3128"
	companyRegistry  = "registry.corp.test:5000"
	registryListener = "127.0.0.1:5000"
	companyUser      = "robot"
	proxyPassword    = "100% $HOME %n"
	registryPassword = `pa"ss\word $x`
)

// company is the infrastructure that exists before the cluster: a PKI, etcd, a registry and a proxy.
type company struct {
	t *testing.T
	// dir contains NAME.crt and NAME.key for each certificate, and the servers' files.
	dir string
}

// newCompany generates the PKI with OpenSSL: a root, an intermediate CA for each of the cluster's three,
// and unrelated CAs for etcd and the registry.
func newCompany(t *testing.T) *company {
	co := &company{t, t.TempDir()}
	const ca = "basicConstraints=critical,CA:TRUE keyUsage=critical,keyCertSign"
	const leaf = "basicConstraints=CA:FALSE extendedKeyUsage=serverAuth,clientAuth"
	for _, c := range [][3]string{
		{"root", "", ca}, {"cluster-ca", "root", ca}, {"etcd-ca", "root", ca}, {"front-proxy-ca", "root", ca},
		{"db-ca", "", ca}, {"db", "db-ca", leaf + " subjectAltName=IP:192.0.2.1"}, {"db-client", "db-ca", leaf},
		{"registry-ca", "", ca}, {"registry", "registry-ca", leaf + " subjectAltName=DNS:registry.corp.test,IP:192.0.2.50"},
	} {
		args := []string{"req", "-x509", "-config", os.DevNull, "-newkey", "rsa:2048", "-noenc", "-days", "3650",
			"-subj", "/O=Corp/CN=" + c[0], "-keyout", co.getPath(c[0] + ".key"), "-out", co.getPath(c[0] + ".crt")}
		if c[1] != "" {
			args = append(args, "-CA", co.getPath(c[1]+".crt"), "-CAkey", co.getPath(c[1]+".key"))
		}
		for extension := range strings.FieldsSeq(c[2]) {
			args = append(args, "-addext", extension)
		}
		binaries.Run(t, "openssl", args...)
	}
	co.writeFile("cluster-chain.crt", binaries.Run(t, "cat", co.getPath("cluster-ca.crt"), co.getPath("root.crt")))
	return co
}

func (co *company) getPath(name string) string { return filepath.Join(co.dir, name) }

func (co *company) writeFile(name, text string) {
	co.t.Helper()
	if err := os.WriteFile(co.getPath(name), []byte(text), 0o644); err != nil {
		co.t.Fatal(err)
	}
}

func (co *company) loadCertPool(name string) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(binaries.Run(co.t, "cat", co.getPath(name+".crt"))))
	return pool
}

// startServers runs etcd, Debian's docker-registry and Squid until the test ends.
func (co *company) startServers(c *containerCluster) {
	for file, password := range map[string]string{"proxy.passwd": proxyPassword, "registry.passwd": registryPassword} {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		c.Must(err)
		co.writeFile(file, companyUser+":"+string(hash)+"\n")
	}
	co.writeFile("registry.yaml", `
version: 0.1
storage: {filesystem: {rootdirectory: /mnt/registry}}
auth: {htpasswd: {realm: corp, path: /mnt/registry.passwd}}
http: {addr: "`+registryListener+`", tls: {certificate: /mnt/registry.crt, key: /mnt/registry.key}}
`)
	co.writeFile("hosts", "127.0.0.1 registry.corp.test\n")
	co.writeFile("squid.conf", `
http_port `+companyProxy+`
visible_hostname proxy
hosts_file /mnt/hosts
auth_param basic program /usr/lib/squid/basic_ncsa_auth /mnt/proxy.passwd
acl staff proxy_auth REQUIRED
http_access allow staff
access_log none
cache_log /dev/null
pid_filename none
pinger_enable off
`)
	// Squid reads its files as an unprivileged user.
	c.Must(os.Chmod(co.dir, 0o755))
	args := []string{"--variant=minbase", "--include=squid,docker-registry", "trixie"}
	root := debian.GetOrBuild(co.t, "servers", args, func(path string) { binaries.Run(co.t, "mmdebstrap", append(args, path)...) })
	inRoot := func(command ...string) *exec.Cmd {
		// The shell stays the first process: Squid's change of user would let it outlive unshare.
		const script = `mount --bind "$1" "$0/mnt" && mount -t tmpfs shm "$0/dev/shm" && shift && chroot "$0" "$@"; exit`
		return c.Segment.Command("unshare", append([]string{"--mount", "--pid", "--kill-child", "sh", "-c", script, root, co.dir}, command...)...)
	}
	for server, cmd := range map[string]*exec.Cmd{
		"registry": inRoot("docker-registry", "serve", "/mnt/registry.yaml"),
		"squid":    inRoot("squid", "-N", "-d", "1", "-f", "/mnt/squid.conf"),
		"etcd": c.Segment.Command(filepath.Join(binaries.Dir(co.t), "etcd"), "--data-dir", co.getPath("etcd"),
			"--listen-client-urls", companyEtcd, "--advertise-client-urls", companyEtcd, "--client-cert-auth",
			"--trusted-ca-file", co.getPath("db-ca.crt"), "--cert-file", co.getPath("db.crt"), "--key-file", co.getPath("db.key")),
	} {
		c.Must(os.MkdirAll(c.logDir, 0o755))
		log, err := os.Create(filepath.Join(c.logDir, server+".log"))
		c.Must(err)
		cmd.Stdout, cmd.Stderr = log, log
		c.Must(errors.Join(cmd.Start(), log.Close()))
		co.t.Cleanup(func() {
			c.Must(cmd.Process.Kill())
			_ = cmd.Wait() // It reports the kill.
		})
	}
	for address, expectedStatus := range map[string]int{
		"https://" + companyRegistry + "/v2/": http.StatusUnauthorized,
		"http://" + companyProxy + "/":        http.StatusBadRequest,
	} {
		c.WaitUntil(address+" to reject an unauthenticated request", func() error {
			status, _, err := httpGet(c.Ctx, co.newTransport(c), address)
			if err == nil && status != expectedStatus {
				return fmt.Errorf("got status %d, expected %d", status, expectedStatus)
			}
			return err
		})
	}
}

// newTransport reaches the company's servers from their own host.
func (co *company) newTransport(c *containerCluster) *http.Transport {
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: co.loadCertPool("registry-ca")},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return c.Segment.Dial(ctx, network, strings.Replace(address, companyRegistry, registryListener, 1))
		},
	}
}

func (co *company) pushImage(c *containerCluster, reference string, image v1.Image) {
	co.t.Helper()
	tag, err := name.NewTag(reference)
	c.Must(err)
	c.Must(remote.Write(tag, image, remote.WithContext(c.Ctx), remote.WithTransport(co.newTransport(c)),
		remote.WithAuth(&authn.Basic{Username: companyUser, Password: registryPassword})))
}

// getEtcdValue returns the value of key in the company's etcd.
func (co *company) getEtcdValue(c *containerCluster, key string) string {
	return c.runCommand(c.Segment.Command(filepath.Join(binaries.Dir(co.t), "etcdctl"), "--endpoints", companyEtcd,
		"--cacert", co.getPath("db-ca.crt"), "--cert", co.getPath("db-client.crt"), "--key", co.getPath("db-client.key"), "get", key))
}
