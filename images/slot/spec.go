package slot

import (
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
)

// Kernel arguments that the initrd reads.
const (
	// ArgSlot is set to the GUID of the partition that GRUB booted.
	ArgSlot = "kubekiln.slot"
	// ArgTrial is set for a trial boot, after which the next boot returns to the other slot. Its value is the trial's
	// timeout in seconds.
	ArgTrial = "kubekiln.trial"
	// ArgReinstall makes the installer replace an installed node and its data. Except in the ISO's menu,
	// it takes effect once for each value.
	ArgReinstall = "kubekiln.reinstall"
)

// The files of a network boot's initrds.
const (
	// NetbootSystem is the archive of the system.
	NetbootSystem = "system.tar"
	// NetbootNode is an archive of only the spec and the config.
	NetbootNode = "node.tar"
	// NetbootConfig is the config that the boot loader fetched from Matchbox, if any.
	NetbootConfig = "config.ign"
)

// ReportInstalled is the status that an installer reports once the node is installed on its disk.
const ReportInstalled = "installed"

// Spec contains the machine's settings that the initrd needs before any config is applied. It contains no secret.
type Spec struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	// ClusterID identifies the cluster, regardless of its name. CAFingerprint does so for a disk whose spec
	// has no ClusterID: that disk's config contains the CA certificate.
	ClusterID     string `json:"clusterID,omitzero"`
	CAFingerprint string `json:"caFingerprint,omitzero"`
	Role          string `json:"role"`
	// Placement has no name when the image serves a role.
	Placement
	// Members lists the named machines that a role's image serves. If there are any, it serves no other.
	Members []Placement `json:"members,omitzero"`
	// KernelArgs repeats those of the boot script, for an installer that boots the slot without GRUB.
	KernelArgs []string `json:"kernelArgs"`
	// Platform is the platform whose user data is read if the slot has no config.
	Platform cluster.Platform `json:"platform,omitzero"`

	// Network is an Ignition config that sets up the network for ConfigURL and ReportURL.
	Network json.RawMessage `json:"network,omitzero"`
	// ConfigURL is the URL from which an installer without a config downloads it.
	ConfigURL string `json:"configURL,omitzero"`
	// EncryptedConfig is set if ConfigURL accepts PublicKeyParameter.
	EncryptedConfig bool `json:"encryptedConfig,omitzero"`
	// ReportURL receives a POST with a line of text for each of the installer's stages.
	ReportURL string `json:"reportURL,omitzero"`
	// Reinstall has the same effect as ArgReinstall.
	Reinstall bool `json:"reinstall,omitzero"`
	// InstallID identifies the Reinstall request. It becomes the disk's GUID, which upgrades preserve,
	// and the installer ignores a request whose ID is already on a disk.
	InstallID uuid.UUID `json:"installID,omitzero"`
}

// Placement identifies one machine and specifies its installation target.
type Placement struct {
	Name      string          `json:"name,omitzero"`
	MACs      []cluster.MAC   `json:"macs,omitzero"`
	Install   cluster.Install `json:"install,omitzero"`
	Ephemeral bool            `json:"ephemeral,omitzero"`
	// DataDisks has the match of each of the machine's data disks, which the installer must not overwrite.
	DataDisks []cluster.DiskMatch `json:"dataDisks,omitzero"`
}

// ReadSpec reads the machine's spec.
func (a Archive) ReadSpec() (*Spec, error) { return decodeJSONMember[Spec](a, FileSpec) }

// ForMachine returns a copy of the archive in which spec and the Ignition config replace any existing ones. An empty
// config is omitted.
func (a Archive) ForMachine(spec Spec, config []byte) (Archive, error) {
	spec.Version = FormatVersion
	data, err := json.Marshal(spec)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", FileSpec, err)
	}
	a = a.Without(FileConfig).With(FileSpec, extent.FromBytes(data))
	if len(config) > 0 {
		a = a.With(FileConfig, extent.FromBytes(config))
	}
	return a, nil
}
