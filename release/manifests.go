package release

import "github.com/kubekiln/kubekiln/machine"

// manifests are the add-ons that are applied from their upstream manifest.
var manifests = map[string]machine.Download{
	"calico": {
		Name: "calico/v" + calicoVersion + "/calico.yaml",
		URL:  "https://raw.githubusercontent.com/projectcalico/calico/v" + calicoVersion + "/manifests/calico.yaml",
	},
	"ingress-nginx": {
		Name: "ingress-nginx/v" + ingressNginxVersion + "/deploy.yaml",
		URL: "https://raw.githubusercontent.com/kubernetes/ingress-nginx/controller-v" + ingressNginxVersion +
			"/deploy/static/provider/baremetal/deploy.yaml",
	},
}

// IsAddon reports whether a download is the manifest of an add-on, rather than a user-provided one.
func IsAddon(d machine.Download) bool {
	for _, addon := range manifests {
		if addon.Name == d.Name {
			return true
		}
	}
	return false
}

// ResolveManifest returns the download of the manifest of "calico", of "ingress-nginx" or at a URL. Only
// the lock file can verify a manifest, so only a pinned one is downloaded from the mirror.
func (r *Set) ResolveManifest(name string) machine.Download {
	d, isAddon := manifests[name]
	if !isAddon {
		d = machine.Download{Name: "manifests/" + hashURL(name) + ".yaml", URL: name}
	}
	d.SHA256 = r.pins.Downloads[GetPinKey(d.URL)]
	r.recorder.addDownload(d)
	if d.SHA256 != "" {
		d = r.applyMirror(d)
	}
	return d
}
