//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/netns"
)

const secondWorker = `  - {name: w2, address: 192.0.2.22/24, mac: "52:54:00:12:34:22"}` + "\n"

// testReleasedFiles opens the released secrets file, lock file, base and output directory.
func testReleasedFiles(t *testing.T, released releasedBuild) {
	const manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: remote, namespace: default}}\n"
	publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, manifest) }))
	defer publisher.Close()
	settings := formatPreloadKey(t) + `addons: {manifests: ["` + publisher.URL + `/remote.yaml?revision=1"]}` + "\n"
	c := newCluster(t, compatibilityCluster+secondWorker+settings)
	released.runKubekiln(c, "lock", c.File)
	publisher.Close()
	released.runKubekiln(c, "build", c.File)
	releasedImage := released.writeImage(c, "w2")
	expectedCredentials := readOutputCredentials(c)

	for _, path := range []string{c.Out, releasedImage, filepath.Join(c.Out, "nodes", "w2", "user-data")} {
		if report := c.RunKubekiln("inspect", path); !strings.Contains(report, "w2") {
			t.Errorf("inspect %s does not name w2:\n%s", path, report)
		}
	}

	// The output record shows diff and build that kubekiln generated the files of w2.
	c.WriteClusterFile(compatibilityCluster + settings)
	changes, err := c.NewCommand("diff", c.File, "--brief").CombinedOutput()
	if exit := (*exec.ExitError)(nil); !errors.As(err, &exit) || exit.ExitCode() != 2 || !bytes.Contains(changes, []byte("w2")) {
		t.Errorf("diff ended with %v, expected exit status 2 and the removal of w2:\n%s", err, changes)
	}
	c.RunKubekiln("build", c.File)
	if _, err := os.Stat(filepath.Dir(releasedImage)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the output of the removed node w2 was not deleted: stat returns %v", err)
	}

	actualCredentials := readOutputCredentials(c)
	for name, expected := range expectedCredentials {
		if actualCredentials[name] != expected {
			t.Errorf("the credential %s changed", name)
		}
	}
	pin := fmt.Sprintf("%x", sha256.Sum256([]byte(manifest)))
	if nodePlan := readConfigFiles(c, "nodes/cp1")[config.Path]; !strings.Contains(nodePlan, pin) {
		t.Errorf("the manifest's pin %s is missing from cp1's node config:\n%s", pin, nodePlan)
	}
	if report := c.RunKubekiln("inspect", c.WriteImage("w1", "raw", "--checksums=false", "--base", released.basePath)); !strings.Contains(report, "w1") {
		t.Errorf("the image from the released base does not name w1:\n%s", report)
	}
}

// readConfigFiles returns the files of a target's Ignition config, by path.
func readConfigFiles(c *testCluster, targetDir string) map[string]string {
	c.t.Helper()
	config, err := os.ReadFile(filepath.Join(c.Out, targetDir, "config.ign"))
	c.Must(err)
	described, err := ignition.Parse(config)
	c.Must(err)
	files := map[string]string{}
	for _, file := range described.Files {
		files[file.Path] = string(file.Content)
	}
	return files
}

// readOutputCredentials returns the keys, certificates and tokens of the output, by target and path.
func readOutputCredentials(c *testCluster) map[string]string {
	c.t.Helper()
	kubeconfig, err := os.ReadFile(filepath.Join(c.Out, "admin.kubeconfig"))
	c.Must(err)
	credentials := map[string]string{"admin.kubeconfig": string(kubeconfig)}
	credentialPath := regexp.MustCompile(`^/etc/kubernetes/(pki/|encryption\.yaml|bootstrap-kubelet\.conf)`)
	for _, targetDir := range []string{"nodes/cp1", "nodes/w1", "roles/worker"} {
		countBefore := len(credentials)
		for path, content := range readConfigFiles(c, targetDir) {
			if credentialPath.MatchString(path) {
				credentials[targetDir+path] = content
			}
		}
		if len(credentials) < countBefore+2 {
			c.t.Fatalf("%s has %d credential files, expected at least a CA and an identity", targetDir, len(credentials)-countBefore)
		}
	}
	return credentials
}

// testReleasedServeState has the released serve record cp1 as installed and w1 for a reinstall, and leaves w2 armed.
func testReleasedServeState(t *testing.T, released releasedBuild) {
	c := newCluster(t, compatibilityCluster+secondWorker+formatPreloadKey(t))
	c.Timeout = 5 * time.Minute
	segment := netns.NewSegment(t)
	segment.AddAddress(netns.Bridge, "192.0.2.2/24")
	clients := map[int]*http.Client{}
	for _, hostNumber := range []int{11, 21, 22} {
		host := segment.AddHost(fmt.Sprint("52:54:00:12:34:", hostNumber))
		host.AddAddress("eth0", fmt.Sprintf("192.0.2.%d/24", hostNumber))
		clients[hostNumber] = &http.Client{Transport: &http.Transport{DialContext: host.Dial, DisableKeepAlives: true}, Timeout: time.Minute}
	}
	// sendRequest acts as the node whose MAC and address end in hostNumber, and retries until serve responds.
	sendRequest := func(hostNumber int, method, file, body string) (statusCode int, content []byte) {
		url := fmt.Sprintf("http://192.0.2.2:8080/52-54-00-12-34-%d/%s", hostNumber, file)
		c.WaitUntil(method+" "+url, func() error {
			request, err := http.NewRequestWithContext(c.Ctx, method, url, strings.NewReader(body))
			c.Must(err)
			response, err := clients[hostNumber].Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			statusCode = response.StatusCode
			content, err = io.ReadAll(response.Body)
			return err
		})
		return statusCode, content
	}
	startServe := func(kubekiln *exec.Cmd) (stop func()) {
		cmd := c.newProcess("nsenter", "--net="+segment.Path(), kubekiln.Path, "serve", c.File, "--interface", netns.Bridge, "--base", released.basePath)
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		c.Must(cmd.Start())
		return func() {
			_ = cmd.Process.Kill() // It may have exited with an error, which the requests then report.
			_ = cmd.Wait()
		}
	}

	func() {
		defer startServe(released.newCommand(c))()
		if statusCode, content := sendRequest(11, http.MethodPost, "report", "installed"); statusCode != http.StatusOK {
			t.Fatalf("the released serve responds to cp1's report with status %d: %s", statusCode, content)
		}
		released.runKubekiln(c, "serve", c.File, "--reinstall", "w1")
	}()

	defer startServe(c.NewCommand())()
	for hostNumber, expected := range map[int]int{11: http.StatusForbidden, 21: http.StatusOK, 22: http.StatusOK} {
		if actual, _ := sendRequest(hostNumber, http.MethodGet, "config.ign", ""); actual != expected {
			t.Errorf("192.0.2.%d gets status %d for its config, expected %d", hostNumber, actual, expected)
		}
	}
	for hostNumber, expected := range map[int]bool{21: true, 22: false} {
		statusCode, initrd := sendRequest(hostNumber, http.MethodGet, "node.img", "")
		if actual := bytes.Contains(initrd, []byte(`"reinstall":true`)); statusCode != http.StatusOK || actual != expected {
			t.Errorf("192.0.2.%d gets status %d and reinstall=%t, expected reinstall=%t", hostNumber, statusCode, actual, expected)
		}
	}
}
