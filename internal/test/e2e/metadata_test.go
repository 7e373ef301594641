//go:build e2e

package e2e

import (
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

const isolatedEnvVar = "KUBEKILN_TEST_CLOSED_NETWORK"

// runInIsolatedNamespace reports whether the test runs in a network namespace with nothing but loopback.
// If not, it calls prepare, which may use the network, runs the test again in one, and reports false.
func runInIsolatedNamespace(t *testing.T, prepare func()) bool {
	t.Helper()
	if os.Getenv(isolatedEnvVar) != "" {
		if routes := binaries.Run(t, "ip", "route", "show", "table", "all"); routes != "" {
			t.Fatalf("the network namespace is not isolated:\n%s", routes)
		}
		binaries.Run(t, "ip", "link", "set", "lo", "up")
		return true
	}
	prepare()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedEnvVar+"=1"), t.Output(), t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	if err := cmd.Run(); err != nil {
		t.Errorf("in its namespace: %v", err)
	}
	return false
}

// mockMetadataService is a mock of the metadata services of EC2 and OpenStack. Like them, it identifies a machine by its address.
type mockMetadataService struct{ machines sync.Map }

// metadataTree maps a path to its content.
type metadataTree map[string]string

const sessionToken = "token"

func (m *mockMetadataService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	tableNames, _ := m.machines.Load(address)
	files, _ := tableNames.(metadataTree)
	_, isEC2 := files["user-data"]
	// The first element of a path is the API's version, or openstack.
	first, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if first == "openstack" {
		path = strings.TrimSuffix("openstack/"+path, "/")
	}
	switch response, ok := files.readPath(path); {
	case isEC2 && r.Method == http.MethodPut && path == "api/token":
		const lifetime = "X-aws-ec2-metadata-token-ttl-seconds"
		w.Header().Set(lifetime, r.Header.Get(lifetime))
		_, _ = io.WriteString(w, sessionToken)
	case isEC2 && r.Header.Get("X-aws-ec2-metadata-token") != sessionToken:
		w.WriteHeader(http.StatusUnauthorized)
	case ok:
		_, _ = io.WriteString(w, response)
	default:
		http.NotFound(w, r)
	}
}

// readPath returns a file, or the listing of a directory.
func (t metadataTree) readPath(path string) (string, bool) {
	if content, ok := t[path]; ok {
		return content, true
	}
	entries := map[string]bool{}
	for name := range t {
		if rest, ok := strings.CutPrefix(name, strings.TrimSuffix(path, "/")+"/"); ok {
			entries[strings.SplitAfter(rest, "/")[0]] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(entries)), "\n"), len(entries) > 0
}

func newEC2Metadata(id, name string, userData []byte) metadataTree {
	return metadataTree{
		"user-data":                             string(userData),
		"meta-data/instance-id":                 id,
		"meta-data/local-hostname":              name,
		"meta-data/placement/availability-zone": "eu-west-1a",
		"dynamic/instance-identity/document":    `{"region": "eu-west-1", "instanceId": "` + id + `"}`,
	}
}

func newNovaMetadata(uuid, name string, userData []byte) metadataTree {
	server, _ := json.Marshal(map[string]string{"uuid": uuid, "name": name, "hostname": name + ".novalocal"})
	return metadataTree{"openstack/latest/user_data": string(userData), "openstack/latest/meta_data.json": string(server)}
}
