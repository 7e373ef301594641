package images

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/kubekiln/kubekiln/images/slot"
)

// sbom and its parts are the subset of CycloneDX 1.5 that describes an image.
type sbom struct {
	Format   string `json:"bomFormat"`
	Spec     string `json:"specVersion"`
	Version  int    `json:"version"`
	Metadata struct {
		Component sbomComponent `json:"component"`
	} `json:"metadata"`
	Components []sbomComponent `json:"components"`
}

type sbomComponent struct {
	Type       string          `json:"type"`
	Name       string          `json:"name"`
	Version    string          `json:"version,omitzero"`
	PURL       string          `json:"purl,omitzero"`
	Hashes     []sbomHash      `json:"hashes,omitzero"`
	References []sbomReference `json:"externalReferences,omitzero"`
}

type sbomHash struct {
	Algorithm string `json:"alg"`
	Content   string `json:"content"`
}

type sbomReference struct {
	Type string `json:"type"`
	URL  string `json:"url"`
}

// RenderSBOM returns a CycloneDX JSON document that lists the components of m and extraComponents.
func RenderSBOM(m *slot.Manifest, extraComponents ...slot.Component) ([]byte, error) {
	doc := sbom{Format: "CycloneDX", Spec: "1.5", Version: 1}
	doc.Metadata.Component = sbomComponent{Type: "operating-system", Name: "kubekiln-" + m.Arch, Version: m.Kubernetes}
	doc.Components = []sbomComponent{{Type: "operating-system", Name: "debian", Version: "13"}}
	for _, c := range append(extraComponents, m.Components...) {
		component := sbomComponent{Type: "application", Name: c.Name, Version: c.Version}
		switch {
		case c.Kind == slot.KindDebian:
			component.Type = "library"
			component.PURL = fmt.Sprintf("pkg:deb/debian/%s@%s?distro=debian-13", url.QueryEscape(c.Name), url.QueryEscape(c.Version))
		case c.Kind == slot.KindImage:
			component.Type, component.Name = "container", cmp.Or(c.Source, c.Name)
		case c.Source != "":
			component.References = []sbomReference{{"distribution", c.Source}}
		}
		if c.SHA256 != "" {
			component.Hashes = []sbomHash{{"SHA-256", c.SHA256}}
		}
		doc.Components = append(doc.Components, component)
	}
	return json.MarshalIndent(doc, "", "  ")
}
