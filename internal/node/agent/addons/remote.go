package addons

import (
	"context"
	"fmt"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/imageref"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

// fetchManifest retries until it has downloaded the manifest with the expected SHA-256, or ctx ends.
func fetchManifest(ctx context.Context, remote config.RemoteManifest) ([]*kube.Object, error) {
	client := download.Client{Log: func(format string, args ...any) { console.Printf(console.AddonsDownloadFailed, format, args...) }}
	data, err := client.FetchContent(ctx, machine.Download{URL: remote.URL, Origin: remote.Origin, SHA256: remote.SHA256})
	if err != nil {
		return nil, err
	}
	return PatchManifest(data, remote)
}

// PatchManifest decodes a downloaded manifest and applies the image overrides and patches of remote. A patch without a
// target is an error, because its setting would silently have no effect.
func PatchManifest(data []byte, remote config.RemoteManifest) ([]*kube.Object, error) {
	objects, err := kube.Decode(data)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		for name, c := range getContainers(object) {
			if image, ok := remote.Images[name]; ok {
				c["image"] = image
			} else if image, ok := c["image"].(string); ok {
				c["image"] = imageref.RewriteRepository(remote.Repository, image)
			}
		}
	}
	for _, p := range remote.Patches {
		i := slices.IndexFunc(objects, func(o *kube.Object) bool { return o.GetKind() == p.Kind && o.GetName() == p.Name })
		if i < 0 {
			return nil, fmt.Errorf("the manifest has no %s %s to patch", p.Kind, p.Name)
		}
		if err := applyPatch(objects[i], p); err != nil {
			return nil, fmt.Errorf("patch %s %s: %w", p.Kind, p.Name, err)
		}
	}
	return objects, nil
}

func applyPatch(object *kube.Object, p config.Patch) error {
	if len(p.Merge) > 0 {
		data, err := object.MarshalJSON()
		if err == nil {
			data, err = jsonpatch.MergePatch(data, p.Merge)
		}
		if err == nil {
			err = object.UnmarshalJSON(data)
		}
		if err != nil {
			return err
		}
	}
	if p.Container == "" {
		return nil
	}
	c := getContainers(object)[p.Container]
	if c == nil {
		return fmt.Errorf("the pod template has no container %s", p.Container)
	}
	for _, arg := range p.Args {
		args, _ := c["args"].([]any)
		c["args"] = append(args, arg)
	}
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		if command, found, _ := unstructured.NestedStringSlice(c, probe, "exec", "command"); found {
			command = slices.DeleteFunc(command, func(arg string) bool { return slices.Contains(p.RemoveProbeArgs, arg) })
			if err := unstructured.SetNestedStringSlice(c, command, probe, "exec", "command"); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		env, _ := c["env"].([]any)
		variable := map[string]any{"name": name, "value": p.Env[name]}
		// A variable keeps its index, because later ones may refer to it.
		if i := slices.IndexFunc(env, func(v any) bool { return getName(v) == name }); i >= 0 {
			env[i] = variable
		} else {
			c["env"] = append(env, variable)
		}
	}
	return nil
}

// getContainers returns the containers of an object's pod template by name, to be changed in place.
func getContainers(object *kube.Object) map[string]map[string]any {
	containers := map[string]map[string]any{}
	for _, field := range []string{"initContainers", "containers"} {
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "template", "spec", field)
		list, _ := value.([]any)
		for _, item := range list {
			if c, ok := item.(map[string]any); ok {
				containers[getName(c)] = c
			}
		}
	}
	return containers
}

func getName(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
