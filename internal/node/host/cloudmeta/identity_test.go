//go:build linux

package cloudmeta

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// mockResponses maps a request line, followed by its required header, to the response body.
type mockResponses map[string]string

func (responses mockResponses) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for key, responseBody := range responses {
		request, header, _ := strings.Cut(key, "\n")
		name, value, _ := strings.Cut(header, ": ")
		if request == r.Method+" "+r.URL.RequestURI() && r.Header.Get(name) == value {
			_, _ = io.WriteString(w, responseBody)
			return
		}
	}
	http.NotFound(w, r)
}

func newTestMachine(t *testing.T, platform cluster.Platform, service http.Handler, smbiosFields map[string]string) Machine {
	t.Helper()
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	m := Machine{Root: host.Root(t.TempDir()), Platform: platform, MetadataURL: server.URL}
	for field, value := range smbiosFields {
		testutil.NoError(t, m.Root.WriteText("/sys/class/dmi/id/"+field, value+"\n"))
	}
	return m
}

func TestIdentityReadersMatchPlatformTable(t *testing.T) {
	for _, name := range cluster.ListPlatformNames() {
		if platform := cluster.Platform(name); platform.Spec().HasInstanceIdentity && identityReaders[platform] == nil {
			t.Errorf("platform %s has HasInstanceIdentity, but no entry in identityReaders", platform)
		}
	}
	for platform := range identityReaders {
		if !platform.Spec().HasInstanceIdentity {
			t.Errorf("platform %s has an entry in identityReaders, but no row with HasInstanceIdentity", platform)
		}
	}
}

func TestIdentify(t *testing.T) {
	const token, azure, google = "\nX-aws-ec2-metadata-token: t", "?api-version=2021-02-01&format=text\nMetadata: true", "\nMetadata-Flavor: Google"
	service := mockResponses{
		"PUT /latest/api/token\nX-aws-ec2-metadata-token-ttl-seconds: 60": "t",
		"GET /latest/meta-data/local-hostname" + token:                    "ip-10-0-0-5.a.example b.example",
		"GET /latest/meta-data/placement/availability-zone" + token:       "eu-west-1a",
		"GET /latest/meta-data/instance-id" + token:                       "i-0abc",
		"GET /metadata/instance/compute/resourceId" + azure:               "/subscriptions/s/resourceGroups/Prod/providers/Microsoft.Compute/virtualMachines/Vm1",
		"GET /metadata/instance/compute/osProfile/computerName" + azure:   "vm1",
		"GET /computeMetadata/v1/instance/name" + google:                  "w1",
		"GET /computeMetadata/v1/instance/zone" + google:                  "projects/1/zones/us-east1-b",
		"GET /computeMetadata/v1/project/project-id" + google:             "prod",
		"GET /hetzner/v1/metadata/hostname":                               "w2",
		"GET /hetzner/v1/metadata/instance-id":                            "42\n",
		"GET /metadata/v1/hostname":                                       "w3",
		"GET /metadata/v1/id":                                             "43",
	}
	smbiosFields := map[string]string{
		"product_uuid":   "0A000000-0000-0000-0000-000000000001",
		"product_serial": "VMware-42 1c 00 01 02 03 04 05-06 07 08 09 0a 0b 0c 0d",
	}
	for platform, expected := range map[cluster.Platform]Identity{
		cluster.PlatformMetal:        {},
		cluster.PlatformAWS:          {"ip-10-0-0-5.a.example", "aws:///eu-west-1a/i-0abc"},
		cluster.PlatformAzure:        {"vm1", "azure:///subscriptions/s/resourceGroups/prod/providers/Microsoft.Compute/virtualMachines/Vm1"},
		cluster.PlatformGCP:          {"w1", "gce://prod/us-east1-b/w1"},
		cluster.PlatformHetzner:      {"w2", "hcloud://42"},
		cluster.PlatformDigitalOcean: {"w3", "digitalocean://43"},
		cluster.PlatformVMware:       {"", "vsphere://421c0001-0203-0405-0607-08090a0b0c0d"},
		cluster.PlatformProxmox:      {"", "proxmox://0a000000-0000-0000-0000-000000000001"},
	} {
		m := newTestMachine(t, platform, service, smbiosFields)
		if actual, err := m.Identify(t.Context()); err != nil || actual != expected {
			t.Errorf("%s: got %+v, %v; expected %+v", platform, actual, err, expected)
		}
		canceledCtx, cancel := context.WithCancel(t.Context())
		cancel()
		if actual, err := m.Identify(canceledCtx); err != nil || actual != expected {
			t.Errorf("%s, without a metadata service: got %+v, %v; expected %+v", platform, actual, err, expected)
		}
	}
}

func TestIdentifyRejectsEnvironmentInjection(t *testing.T) {
	ids := make(chan string, 3)
	ids <- "1\nNODE_NAME=cp1"
	ids <- ""
	ids <- "7"
	m := newTestMachine(t, cluster.PlatformHetzner, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "instance-id") {
			_, _ = io.WriteString(w, <-ids)
		}
	}), nil)
	if actual, err := m.Identify(t.Context()); err != nil || actual.ProviderID != "hcloud://7" {
		t.Errorf("got %+v, %v; expected provider ID hcloud://7", actual, err)
	}
}
