package cluster

import "math"

// Platform is the name of the cloud, hypervisor or hardware that a machine runs on.
type Platform string

// The platforms that code refers to by name. A row of the platform table needs no constant.
const (
	PlatformMetal        Platform = "metal"
	PlatformQEMU         Platform = "qemu"
	PlatformAWS          Platform = "aws"
	PlatformAzure        Platform = "azure"
	PlatformGCP          Platform = "gcp"
	PlatformOpenStack    Platform = "openstack"
	PlatformHetzner      Platform = "hetzner"
	PlatformDigitalOcean Platform = "digitalocean"
	PlatformVMware       Platform = "vmware"
	PlatformProxmox      Platform = "proxmox"
)

// UnlimitedSize is the UserDataLimit of a platform that accepts user data of any size.
const UnlimitedSize = math.MaxInt

// PlatformSpec contains the properties that depend on a machine's platform.
type PlatformSpec struct {
	Name Platform

	// UserDataLimit is the maximum size of user data in bytes, or UnlimitedSize. The zero value rejects all user data.
	UserDataLimit int
	// LimitCountsBase64 is set when UserDataLimit applies to the base64 encoding.
	LimitCountsBase64 bool
	// AcceptsBinary is set when the platform and its tools accept arbitrary bytes as user data, not only text.
	AcceptsBinary bool
	// SupportsSeedISO is set when a seed ISO can be attached to a machine.
	SupportsSeedISO bool

	// IgnitionProvider is Ignition's name for the platform, with which a generic image fetches its user data.
	IgnitionProvider string
	// UserDataPath is the path of the user data on the metadata service, for a platform without an IgnitionProvider.
	// If both are empty, a generic image reads only a config drive or a seed ISO.
	UserDataPath string
	// RequiresWireServerReport is set when a machine must report its provisioning to Azure's WireServer.
	RequiresWireServerReport bool

	// HasInstanceIdentity is set when the platform creates and deletes machines, and assigns each a provider ID. Such a
	// platform needs an identity reader in internal/node/host/cloudmeta.
	HasInstanceIdentity bool
	// HasUniqueHostnames is set when the platform assigns each machine a unique hostname.
	HasUniqueHostnames bool
}

// platforms is the only list of platforms. After a change, run: go generate ./internal/export/schema
var platforms = []PlatformSpec{
	{Name: PlatformMetal, UserDataLimit: UnlimitedSize, SupportsSeedISO: true},
	{Name: PlatformQEMU, UserDataLimit: UnlimitedSize, SupportsSeedISO: true, IgnitionProvider: "qemu"},
	{
		Name: PlatformAWS, UserDataLimit: 16384, AcceptsBinary: true,
		IgnitionProvider: "aws", HasInstanceIdentity: true, HasUniqueHostnames: true,
	},
	{
		Name: PlatformAzure, UserDataLimit: 65535,
		IgnitionProvider: "azure", RequiresWireServerReport: true, HasInstanceIdentity: true, HasUniqueHostnames: true,
	},
	{
		Name: PlatformGCP, UserDataLimit: 256 << 10,
		IgnitionProvider: "gcp", HasInstanceIdentity: true, HasUniqueHostnames: true,
	},
	{
		Name: PlatformOpenStack, UserDataLimit: 65535, LimitCountsBase64: true, AcceptsBinary: true,
		IgnitionProvider: "openstack", HasInstanceIdentity: true, HasUniqueHostnames: true,
	},
	{
		Name: PlatformHetzner, UserDataLimit: 32 << 10,
		// Debian's version of Ignition has no Hetzner provider.
		UserDataPath: "/hetzner/v1/userdata", HasInstanceIdentity: true, HasUniqueHostnames: true,
	},
	{
		Name: PlatformDigitalOcean, UserDataLimit: 64 << 10,
		IgnitionProvider: "digitalocean", HasInstanceIdentity: true, HasUniqueHostnames: true,
	},
	{
		Name: PlatformVMware, UserDataLimit: 64 << 10, LimitCountsBase64: true, SupportsSeedISO: true,
		IgnitionProvider: "vmware", HasInstanceIdentity: true,
	},
	{Name: PlatformProxmox, UserDataLimit: 1 << 20, SupportsSeedISO: true, HasInstanceIdentity: true},
}

// ListPlatformNames returns the allowed values of the key platform.
func ListPlatformNames() []string {
	names := make([]string, len(platforms))
	for i, spec := range platforms {
		names[i] = string(spec.Name)
	}
	return names
}

// Spec returns the platform's row of the table. For an unknown platform, every field except Name has the zero value.
func (p Platform) Spec() PlatformSpec {
	for _, spec := range platforms {
		if spec.Name == p {
			return spec
		}
	}
	return PlatformSpec{Name: p}
}

// HasSizeLimit reports whether the platform limits the size of user data.
func (s PlatformSpec) HasSizeLimit() bool { return s.UserDataLimit != UnlimitedSize }
