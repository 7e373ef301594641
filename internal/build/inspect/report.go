// Package inspect parses build outputs and describes them with their secrets redacted.
package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"time"
	"unicode/utf8"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// Report describes one output. Its exported fields contain no secrets.
type Report struct {
	Path       string `json:"path"`
	Format     string `json:"format"`
	Cluster    string `json:"cluster,omitzero"`
	Node       string `json:"node,omitzero"`
	Role       string `json:"role,omitzero"`
	Kubernetes string `json:"kubernetes,omitzero"`
	Platform   string `json:"platform,omitzero"`
	// Identities lists the node names that a machine booted from a role's output can assume.
	Identities []string `json:"identities,omitzero"`
	// ConfigURL and ConfigHash are set for user data that only references a remote config.
	ConfigURL  string `json:"configURL,omitzero"`
	ConfigHash string `json:"configHash,omitzero"`
	// Details contains format-specific values, such as an image's OS version.
	Details      map[string]string `json:"details,omitzero"`
	Users        []string          `json:"users,omitzero"`
	Units        []Unit            `json:"units,omitzero"`
	Files        []File            `json:"files,omitzero"`
	Downloads    []Download        `json:"downloads,omitzero"`
	Certificates []Certificate     `json:"certificates,omitzero"`
	// Entries lists a directory's entries. Machines describes the nodes and roles of an output directory.
	Entries  []string  `json:"holds,omitzero"`
	Machines []*Report `json:"machines,omitzero"`

	machine *machine.Machine
}

// Unit is a systemd unit, and whether it is enabled, masked or only installed.
type Unit struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

// File is a file on the machine.
type File struct {
	Path   string `json:"path"`
	Mode   string `json:"mode"`
	Owner  string `json:"owner"`
	Size   int    `json:"size"`
	Secret bool   `json:"secret"`
}

// Download is a file that a stock OS downloads at boot.
type Download struct {
	Name   string `json:"name"`
	From   string `json:"from"`
	SHA256 string `json:"sha256,omitzero"`
}

// Certificate is a certificate in a file.
type Certificate struct {
	Path      string    `json:"path"`
	Subject   string    `json:"subject"`
	Names     []string  `json:"names,omitzero"`
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
}

func (r *Report) describeMachine(m *machine.Machine) error {
	r.machine, r.Node = m, m.Hostname
	for _, u := range m.Users {
		r.Users = append(r.Users, u.Name)
	}
	for _, u := range m.Units {
		r.Units = append(r.Units, Unit{u.Name, GetUnitState(u)})
	}
	for _, f := range m.Files {
		mode, owner := fmt.Sprintf("%04o", f.Mode), fmt.Sprintf("%d:%d", f.Owner.UID, f.Owner.GID)
		r.Files = append(r.Files, File{f.Path, mode, owner, len(f.Content), f.IsSecret()})
		if path.Ext(f.Path) == ".crt" {
			r.addCertificates(f.Path, f.Content)
		}
		if f.Path == config.Path || f.Path == config.RolePath {
			if err := r.addNodeConfig(f.Content); err != nil {
				return fmt.Errorf("read %s: %w", f.Path, err)
			}
		}
	}
	return nil
}

// GetUnitState returns "enabled", "masked" or "installed" for u.
func GetUnitState(u machine.Unit) string {
	switch {
	case u.Masked:
		return "masked"
	case u.Enabled:
		return "enabled"
	}
	return "installed"
}

// addCertificates ignores a file without certificates, because a user-provided file may have any name.
func (r *Report) addCertificates(file string, content []byte) {
	certs, _ := pki.ParseCertificates(content)
	for _, cert := range certs {
		names := cert.DNSNames
		for _, ip := range cert.IPAddresses {
			names = append(names, ip.String())
		}
		r.Certificates = append(r.Certificates, Certificate{file, cert.Subject.String(), names, cert.NotBefore, cert.NotAfter})
	}
}

func (r *Report) addNodeConfig(content []byte) error {
	var n config.Node
	if err := json.Unmarshal(content, &n); err != nil {
		return err
	}
	r.Cluster, r.Node, r.Role, r.Kubernetes, r.Platform = n.Cluster, n.Name, n.Role, n.Kubernetes, string(n.Platform)
	for _, identity := range n.Identities {
		r.Identities = append(r.Identities, identity.Name)
	}
	for _, d := range n.Downloads {
		r.Downloads = append(r.Downloads, Download{d.Name, cmp.Or(redact.URLs(d.URL), "seed.iso"), d.SHA256})
	}
	return nil
}

// GetContent returns the content of the unit or file with the given name or path. It returns an error for a secret file.
func (r *Report) GetContent(name string) (string, error) {
	m := cmp.Or(r.machine, &machine.Machine{})
	for _, u := range m.Units {
		if name == u.Name || name == path.Join(machine.UnitDir, u.Name) {
			return redact.FileContent(u.Content), nil
		}
	}
	for _, f := range m.Files {
		if f.Path != name {
			continue
		}
		if text, ok := GetRedactedText(f); ok {
			return text, nil
		}
		return "", fmt.Errorf("%s is secret or not text, so it is not shown", name)
	}
	return "", fmt.Errorf("%s has no unit or file %s; omit --show to list them", r.Path, name)
}

// GetRedactedText returns the redacted content of f. ok is false if f is secret or not valid UTF-8.
func GetRedactedText(f machine.File) (text string, ok bool) {
	if f.IsSecret() || !utf8.Valid(f.Content) {
		return "", false
	}
	return redact.FileContent(string(f.Content)), true
}
