// Package prepare sets up what a machine's units need before they start: its name and addresses, the resolver and hosts files,
// and its certificates.
package prepare

import (
	"encoding/hex"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/kubekiln/kubekiln/cluster"
)

// A node's name is also the value of its hostname label, so the length limit of label values applies.
const maxNameLength = content.LabelValueMaxLength

// defaultHostnames are the default hostnames of operating systems.
var defaultHostnames = []string{
	"localhost", "linux", "debian", "ubuntu", "ubuntu-server", "fedora", "coreos", "flatcar",
	"rhel", "centos", "rocky", "almalinux", "kiln", "kubekiln", "nocloud",
}

// nameSources contains the inputs from which an unnamed machine derives its name.
type nameSources struct {
	role     string
	platform cluster.Platform
	// hostname is the kernel's hostname, and storedHostname is the one in /etc/hostname.
	hostname, storedHostname string
	// hardwareAddress distinguishes machines of the same role. It is the MAC address, or the IP address if there is no MAC.
	hardwareAddress []byte
}

// selectName preserves a hostname that a cloud or a DHCP server assigned to this specific machine. It appends the hardware
// address to a name that may originate from the disk image.
func selectName(s nameSources) string {
	name := strings.TrimSuffix(strings.ToLower(s.hostname), ".")
	short, _, _ := strings.Cut(name, ".")
	if len(name) > maxNameLength {
		name = short
	}
	switch {
	case len(name) > maxNameLength || len(content.IsDNS1123Subdomain(name)) > 0 || slices.Contains(defaultHostnames, short):
		short = s.role
	case s.hostname != s.storedHostname || s.platform.Spec().HasUniqueHostnames:
		return name
	}
	suffix := "-" + hex.EncodeToString(s.hardwareAddress)
	return short[:min(len(short), maxNameLength-len(suffix))] + suffix
}
