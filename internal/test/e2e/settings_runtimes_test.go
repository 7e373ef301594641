//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

const runtimesCluster = `
name: runtimes
kubernetes: %[1]s
artifacts: {directory: %[2]s, mirror: "http://` + mirrorAddress + `"}
images:
  names:
    pause: "` + registryAddress + `/pause:3.10.2"
    coredns: "` + registryAddress + `/coredns/coredns:v1.14.7"
    kube-network-policies: "` + registryAddress + `/networking/kube-network-policies:v0.8.0"
registries:
  - {host: "` + registryAddress + `", ca: %[3]s, username: ` + companyUser + `, password: '` + registryPassword + `'}
roles:
  worker:
    os: debian
    files: [{path: /etc/apt/sources.list, content: "deb [trusted=yes] http://` + mirrorAddress + `/apt ./"}]
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: docker, address: 192.0.2.21, runtime: {name: docker}}
  - {name: containerd, address: 192.0.2.22, runtime: {install: package}}
`

// bootPackagedRuntimes has Debian install Docker on one worker and containerd 1.7 on another. Each pulls
// from a registry with a custom CA and credentials.
func bootPackagedRuntimes(t *testing.T) {
	// containerd 1.7 supports no later release.
	release := cluster.Releases[1]
	binaryDir, artifacts, co := ensureReleaseDir(t, release), t.TempDir(), newCompany(t)
	binaries.Run(t, "cp", "--symbolic-link", "--recursive", "--no-target-directory", binaryDir, artifacts)
	binaries.Run(t, "ln", "-s", buildCRIDockerd(t), filepath.Join(artifacts, "cri-dockerd"))
	c := newContainers(t, fmt.Sprintf(runtimesCluster, release, artifacts, co.getPath("registry-ca.crt")))
	c.Timeout = 15 * time.Minute
	c.BridgeVMs()

	mirror := http.NewServeMux()
	mirror.Handle("/", http.FileServer(http.Dir(artifacts)))
	mirror.Handle("/apt/", http.StripPrefix("/apt", http.FileServer(http.Dir(debian.BuildRepository(t, "docker.io", "containerd")))))
	c.Serve(mirrorAddress, mirror)
	registry := withBasicAuth(c.newLabRegistry())
	go http.ServeTLS(c.Listen(registryAddress), registry, co.getPath("registry.crt"), co.getPath("registry.key")) //nolint:errcheck // It ends with the test.

	cp1 := c.AddContainer("cp1")
	cp1.BinaryDir = binaryDir
	cp1.Start()
	c.BootStock("docker")
	c.BootStock("containerd")
	c.WaitReady(3)
	for node, runtime := range map[string]string{"docker": "docker://", "containerd": "containerd://1.7."} {
		if actual := c.RunKubectl("get", "node", node, "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"); !strings.HasPrefix(actual, runtime) {
			t.Errorf("%s has the runtime %s", node, actual)
		}
		c.RunKubectl("run", node, "--image", registryAddress+"/busybox:lab", "--overrides", `{"spec":{"nodeName":"`+node+`"}}`,
			"--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	}
	c.RunKubectl("wait", "--for=condition=Ready", "--timeout=5m", "pod/docker", "pod/containerd")
	c.RunKubectl("rollout", "status", "--namespace=kube-system", "--timeout=5m", "daemonset/kube-network-policies")
	for from, to := range map[string]string{"docker": "containerd", "containerd": "docker"} {
		address := c.RunKubectl("get", "pod", to, "-o", "jsonpath={.status.podIP}")
		c.WaitUntil("the pod on "+from+" to reach the other", func() error {
			actual, err := c.newProcess(filepath.Join(binaryDir, "kubectl"), "exec", from, "--", "wget", "-qO-", "http://"+address+":8080").CombinedOutput()
			if string(actual) != to+"\n" {
				return fmt.Errorf("got %q: %w", actual, err)
			}
			return nil
		})
	}
}

func withBasicAuth(registry http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != companyUser || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="corp"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, r)
	})
}

// buildCRIDockerd builds cri-dockerd inside its module, because go install rejects its replace directives.
func buildCRIDockerd(t *testing.T) string {
	const module = "github.com/Mirantis/cri-dockerd@v0.4.3"
	return debian.GetOrBuild(t, "cri-dockerd", []string{module}, func(binary string) {
		outside := t.TempDir()
		binaries.Run(t, "go", "-C", outside, "mod", "download", module)
		source := strings.TrimSpace(binaries.Run(t, "go", "-C", outside, "list", "-m", "-f", "{{.Dir}}", module))
		binaries.Run(t, "env", "CGO_ENABLED=0", "go", "-C", source, "build", "-mod=readonly", "-ldflags=-s -w", "-o", binary, ".")
	})
}
