// Package machine is the format-independent description of one machine. The Ignition, cloud-init and image packages
// serialize it and contain no Kubernetes-specific logic.
package machine

import (
	"io/fs"
	"net/netip"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

// Machine is everything that provisioning installs on one machine, or on any machine of one role.
type Machine struct {
	// Hostname is empty when the machine determines its hostname at boot.
	Hostname string
	// Files are sorted by path, and each path occurs once.
	Files []File
	// Units are sorted by name.
	Units []Unit
	Users []User
	// Downloads lists what a stock OS fetches. The files and units already perform the downloads.
	Downloads []Download
	// Network repeats what the files configure, for provisioners that bring the network up before
	// they write files. It is nil when DHCP on any interface is sufficient.
	Network *Network
	// Activate lists the commands that apply the files to a running system, before the enabled units start. A provisioner
	// that runs before the boot does not need them.
	Activate [][]string
}

// File is a regular file. It replaces any existing file at its path.
type File struct {
	Path    string
	Content []byte
	Mode    fs.FileMode
	Owner   Owner
}

// IsSecret reports whether the file's content must never be shown, which is the case if it is not world-readable.
func (f File) IsSecret() bool { return f.Mode&0o004 == 0 }

// Owner is a numeric user and group. The zero value is root.
type Owner struct {
	UID int `json:"uid,omitzero"`
	GID int `json:"gid,omitzero"`
}

// UnitDir is the directory of units and their drop-ins. Drop-ins are ordinary files.
const UnitDir = "/etc/systemd/system"

// Unit is a systemd unit.
type Unit struct {
	Name string
	// Content is empty for a unit that the OS provides.
	Content string
	// Enabled units start at every boot: by their [Install] section, or else with multi-user.target.
	Enabled bool
	Masked  bool
}

// User is a login account without a password.
type User struct {
	Name    string
	SSHKeys []string
}

// Download is one file to fetch and verify, and the binaries to extract from it.
type Download struct {
	// Name is the file's path in a mirror, and under artifacts/ on a seed ISO.
	Name string `json:"name"`
	// URL is empty for a file that only a seed ISO provides.
	URL string `json:"url,omitzero"`
	// Origin is the publisher's URL when URL is in a mirror. It is the fallback if the file is missing from the mirror.
	Origin string `json:"origin,omitzero"`
	// SHA256 is in hex. When it is empty, ChecksumURL names the publisher's checksum file.
	SHA256      string   `json:"sha256,omitzero"`
	ChecksumURL string   `json:"checksumURL,omitzero"`
	Binaries    []Binary `json:"programs"`
}

// Binary is an executable that a download provides.
type Binary struct {
	// Member is its path in the tar.gz archive, or empty when the download is the binary itself.
	Member string `json:"member,omitzero"`
	Path   string `json:"path"`
}

// Network is a machine's network configuration: one interface or a bond, optionally with a VLAN on top.
type Network struct {
	// MACs selects the interfaces. When it is empty, the machine's wired interface is used.
	MACs []string
	Bond string
	VLAN int
	MTU  int
	// DHCP is set when any address is not static.
	DHCP        bool
	Addresses   []netip.Prefix
	Gateways    []netip.Addr
	Nameservers []netip.Addr
}

// LoginShell is the shell of every User.
const LoginShell = "/bin/bash"

// RemoteConfigError is returned for user data that only points to the machine's config.
type RemoteConfigError struct {
	URL string
	// Hash is the name of a hash function, a dash, and the config's hash in hex.
	Hash string
}

func (e *RemoteConfigError) Error() string {
	return "the user data only points to " + redact.URLs(e.URL) + " (" + e.Hash + ")"
}
