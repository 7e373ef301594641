package units

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/kubekiln/kubekiln/pki"
)

type schedulerExtender struct {
	URLPrefix        string            `json:"urlPrefix"`
	FilterVerb       string            `json:"filterVerb"`
	PrioritizeVerb   string            `json:"prioritizeVerb"`
	Weight           int               `json:"weight"`
	ManagedResources []managedResource `json:"managedResources"`
}

type managedResource struct {
	Name               string `json:"name"`
	IgnoredByScheduler bool   `json:"ignoredByScheduler"`
}

// topoLVM is the extender that TopoLVM runs on each control-plane machine's host network.
var topoLVM = schedulerExtender{
	URLPrefix: "http://localhost:9251", FilterVerb: "predicate", PrioritizeVerb: "prioritize", Weight: 1,
	ManagedResources: []managedResource{{"topolvm.io/capacity", true}},
}

func (b *machineBuilder) buildScheduler() component {
	settings := b.cluster.ControlPlane.Scheduler
	c := b.newClientComponent("kube-scheduler", pki.Scheduler, 10259)
	c.description, c.cpuRequest, c.settings = "Kubernetes scheduler", "100m", settings.Component
	c.livenessPath, c.readinessPath = "/livez", "/readyz"
	if settings.Config.Path == "" && !settings.TopoLVM {
		return c
	}

	config := map[string]any{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
	if settings.TopoLVM {
		config["extenders"] = []schedulerExtender{topoLVM}
	}
	// The scheduler ignores --kubeconfig once it has a configuration file.
	config["clientConnection"] = map[string]any{"kubeconfig": c.flags["kubeconfig"]}
	delete(c.flags, "kubeconfig")

	var userConfig map[string]any
	if err := yaml.Unmarshal(settings.Config.Data, &userConfig); err != nil {
		b.recordError(fmt.Errorf("read %s: %w", settings.Config.Path, err))
	}
	mergeConfig(config, userConfig)
	c.flags["config"] = kubernetesDir + "/scheduler.yaml"
	b.addPublicFile(c.flags["config"], b.marshalYAML(config))
	return c
}

// mergeConfig merges overrides into base. Mappings are merged recursively, and a null value deletes the key.
func mergeConfig(base, overrides map[string]any) {
	for key, value := range overrides {
		baseMap, isBaseMap := base[key].(map[string]any)
		overrideMap, isOverrideMap := value.(map[string]any)
		switch {
		case value == nil:
			delete(base, key)
		case isBaseMap && isOverrideMap:
			mergeConfig(baseMap, overrideMap)
		default:
			base[key] = value
		}
	}
}
