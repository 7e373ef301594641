//go:build linux

package cloudmeta

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/node/host/configdrive"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// identityFile caches the identity, so that later boots do not need the metadata service. Both values are immutable on a Node.
const identityFile = config.StateDir + "/instance.json"

// Identity identifies a machine to its platform's cloud controller manager.
type Identity struct {
	// Name is empty if the platform assigns none.
	Name       string `json:"name,omitzero"`
	ProviderID string `json:"providerID,omitzero"`
}

// identityReaders has an entry for each platform whose cluster.PlatformSpec has HasInstanceIdentity.
var identityReaders = map[cluster.Platform]func(*session) Identity{
	cluster.PlatformAWS:       readAWSIdentity,
	cluster.PlatformAzure:     readAzureIdentity,
	cluster.PlatformGCP:       readGCPIdentity,
	cluster.PlatformOpenStack: readOpenStackIdentity,
	cluster.PlatformVMware:    readVSphereIdentity,
	cluster.PlatformHetzner: func(s *session) Identity {
		return Identity{s.get("/hetzner/v1/metadata/hostname"), "hcloud://" + s.get("/hetzner/v1/metadata/instance-id")}
	},
	cluster.PlatformDigitalOcean: func(s *session) Identity {
		return Identity{s.get("/metadata/v1/hostname"), "digitalocean://" + s.get("/metadata/v1/id")}
	},
	cluster.PlatformProxmox: func(s *session) Identity { return newUUIDIdentity("proxmox", s.readSMBIOSField("product_uuid")) },
}

// Identify returns the machine's identity, and retries until the platform provides it. Outside a cloud the identity is empty.
func (m Machine) Identify(ctx context.Context) (id Identity, err error) {
	if !m.Platform.Spec().HasInstanceIdentity {
		return id, nil
	}
	readIdentity := identityReaders[m.Platform]
	if readIdentity == nil {
		return id, fmt.Errorf("platform %s has no identity reader", m.Platform)
	}
	if stored, err := m.Root.Read(identityFile); err == nil && json.Unmarshal([]byte(stored), &id) == nil {
		return id, nil
	}
	err = await.Until(ctx, "the metadata service of "+string(m.Platform), func() error {
		s := m.newSession(ctx)
		id = readIdentity(s)
		// The value is written unquoted to an environment file.
		if s.err == nil && id.ProviderID != "" && !regexp.MustCompile(`^[a-z]+://[\pL\pN/:._()-]*[\pL\pN]$`).MatchString(id.ProviderID) {
			return fmt.Errorf("invalid provider ID %.100q", id.ProviderID)
		}
		return s.err
	})
	if err != nil {
		return Identity{}, err
	}
	stored, err := json.Marshal(id)
	if err != nil {
		return id, err
	}
	return id, m.Root.WriteText(identityFile, string(stored)+"\n")
}

func readAWSIdentity(s *session) Identity {
	s.header.Set("X-aws-ec2-metadata-token-ttl-seconds", "60")
	token := s.do(http.MethodPut, s.MetadataURL+"/latest/api/token", "")
	s.header = http.Header{"X-Aws-Ec2-Metadata-Token": {token}}
	get := func(key string) string { return s.get("/latest/meta-data/" + key) }
	// If the VPC's DHCP options list several search domains, all of them follow the name, separated by spaces.
	name, _, _ := strings.Cut(get("local-hostname"), " ")
	return Identity{name, "aws:///" + get("placement/availability-zone") + "/" + get("instance-id")}
}

func readAzureIdentity(s *session) Identity {
	s.header.Set("Metadata", "true")
	get := func(key string) string {
		return s.get("/metadata/instance/compute/" + key + "?api-version=2021-02-01&format=text")
	}
	// The path starts with /subscriptions/ID/resourceGroups/NAME, and the cloud controller expects NAME in lower case.
	resource := strings.Split(get("resourceId"), "/")
	if len(resource) > 4 {
		resource[4] = strings.ToLower(resource[4])
	}
	return Identity{get("osProfile/computerName"), "azure://" + strings.Join(resource, "/")}
}

func readGCPIdentity(s *session) Identity {
	s.header.Set("Metadata-Flavor", "Google")
	get := func(key string) string { return s.get("/computeMetadata/v1/" + key) }
	name := get("instance/name")
	return Identity{name, "gce://" + get("project/project-id") + "/" + path.Base(get("instance/zone")) + "/" + name}
}

func readOpenStackIdentity(s *session) Identity {
	const file = "/openstack/latest/meta_data.json"
	data, err := configdrive.Read(configdrive.OpenStackLabel, file)
	if err != nil {
		data = []byte(s.get(file))
	}
	var server struct{ Name, UUID string }
	if s.err == nil {
		s.err = json.Unmarshal(data, &server)
	}
	return Identity{server.Name, "openstack:///" + server.UUID}
}

// readVSphereIdentity reads the serial number, "VMware-42 1c ...", since product_uuid may have its bytes swapped.
func readVSphereIdentity(s *session) Identity {
	serial, isVMware := strings.CutPrefix(s.readSMBIOSField("product_serial"), "VMware-")
	h := strings.NewReplacer(" ", "", "-", "").Replace(serial)
	if !isVMware || len(h) != 32 {
		return Identity{}
	}
	return newUUIDIdentity("vsphere", strings.Join([]string{h[:8], h[8:12], h[12:16], h[16:20], h[20:]}, "-"))
}

// newUUIDIdentity returns an empty identity if uuid is empty, so that the cloud controller identifies the machine.
func newUUIDIdentity(scheme, uuid string) Identity {
	if uuid == "" {
		return Identity{}
	}
	return Identity{ProviderID: scheme + "://" + strings.ToLower(uuid)}
}
