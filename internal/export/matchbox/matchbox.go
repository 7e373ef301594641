// Package matchbox exports a cluster's machines as the data directory of a Matchbox server.
package matchbox

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/images/slot"
)

type group struct {
	ID       string            `json:"id"`
	Profile  string            `json:"profile"`
	Selector map[string]string `json:"selector,omitempty"`
}

type profile struct {
	ID       string `json:"id"`
	Ignition string `json:"ignition_id"`
	Boot     *boot  `json:"boot,omitempty"`
}

type boot struct {
	Kernel string   `json:"kernel"`
	Initrd []string `json:"initrd"`
	Args   []string `json:"args"`
}

// Machine is a node or a role. With neither MACs nor Role, it is for every machine that no other group selects.
type Machine struct {
	Cluster string
	// Name is unique in the cluster.
	Name string
	MACs []cluster.MAC
	// Role selects the machines whose request has the label role.
	Role string
	// Config is the Ignition config.
	Config []byte
	// Image is nil for an OS that a user-provided profile installs. Its config is not used.
	Image *images.Image
}

// IsSecret reports whether the file at name, a path in the data directory, contains secrets.
func IsSecret(name string) bool { return path.Dir(name) == "ignition" }

// RenderFiles returns the machine's files by their path in the data directory. A cluster's machines of one architecture share
// the OS assets.
func (m Machine) RenderFiles() (map[string]extent.Map, error) {
	id := m.Cluster + "_" + m.Name
	p := profile{ID: id, Ignition: id + ".ign"}
	files := map[string]extent.Map{"ignition/" + p.Ignition: extent.FromBytes(m.Config)}
	if m.Image != nil {
		var err error
		if p.Boot, err = m.addAssets(files); err != nil {
			return nil, err
		}
	}
	documents := map[string]any{"profiles/" + id: p}
	for i := range max(1, len(m.MACs)) {
		g := group{ID: id, Profile: id, Selector: map[string]string{}}
		if i > 0 {
			g.ID = fmt.Sprint(id, "_", i+1)
		}
		if len(m.MACs) > 0 {
			g.Selector["mac"] = string(m.MACs[i])
		}
		if m.Role != "" {
			g.Selector["role"] = m.Role
		}
		if m.Image == nil {
			// The label that Matchbox's example install profiles add when they fetch the final config.
			g.Selector["os"] = "installed"
		}
		documents["groups/"+g.ID] = g
	}
	for name, document := range documents {
		data, err := json.MarshalIndent(document, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", name, err)
		}
		files[name+".json"] = extent.FromBytes(append(data, '\n'))
	}
	return files, nil
}

// addAssets adds the secret-free files of a network boot to files. iPXE also fetches the config and passes it as an
// additional initrd, so that no file depends on the server's address.
func (m Machine) addAssets(files map[string]extent.Map) (*boot, error) {
	public := *m.Image
	public.Config = nil
	content, err := pxe.BuildFiles(&public)
	if err != nil {
		return nil, err
	}
	addAsset := func(name string) string {
		owner := public.System.Manifest.Arch
		if name == pxe.Node {
			owner = m.Name
		}
		file := path.Join("assets", "kubekiln", m.Cluster, owner, name)
		files[file] = content[name]
		return "/" + file
	}
	b := &boot{Kernel: addAsset(pxe.Kernel), Args: append([]string{"initrd=initrd.magic"}, public.System.KernelArgs()...)}
	for _, name := range pxe.ListInitrds() {
		b.Initrd = append(b.Initrd, addAsset(name))
	}
	query := "mac=${mac:hexhyp}"
	if m.Role != "" {
		query = url.Values{"role": {m.Role}}.Encode()
	}
	b.Initrd = append(b.Initrd, "/ignition?"+query+" /"+slot.NetbootConfig)
	return b, nil
}
