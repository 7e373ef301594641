package baseos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/images/slot"
)

// CheckCompatibility returns an error unless the user-provided base with manifest m satisfies the requirements of the cluster file.
func CheckCompatibility(m *slot.Manifest, o Options) error {
	if m.Arch != o.Arch || m.Kubernetes != o.Cluster.Kubernetes.String() {
		return fmt.Errorf("the base has Kubernetes %s for %s, and the machine needs %s for %s", m.Kubernetes, m.Arch, o.Cluster.Kubernetes, o.Arch)
	}
	missing := slices.DeleteFunc(listExtraPackages(o.Cluster), func(name string) bool { return slices.Contains(m.Packages, name) })
	for _, image := range listContainerImages(o) {
		i := slices.IndexFunc(m.Components, func(c slot.Component) bool { return c.Kind == slot.KindImage && c.Name == image.Name })
		if i >= 0 && m.Components[i].Source != image.Reference || i < 0 && strings.HasPrefix(image.Name, preloadPrefix) {
			missing = append(missing, cmp.Or(image.Reference, image.file))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the base was built without %s: build it again from this cluster file and its lock file", strings.Join(missing, ", "))
	}
	return nil
}
