package addons

import (
	"reflect"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

const upstream = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: net, labels: {old: x}}
spec:
  template:
    spec:
      initContainers: [{name: install, image: upstream/install}]
      containers:
        - {name: main, image: upstream/main, args: [a], env: [{name: MTU, valueFrom: {}}, {name: KEEP, value: k}]}
        - {name: side, image: "quay.io/upstream/side:v1", livenessProbe: {exec: {command: [check, -bird, -felix]}}}
`

func TestPatchManifest(t *testing.T) {
	actual, err := PatchManifest([]byte(upstream), config.RemoteManifest{
		Repository: "mirror/k8s",
		Images:     map[string]string{"install": "mirror/install", "main": "mirror/main"},
		Patches: []config.Patch{
			{Kind: "DaemonSet", Name: "net", Merge: []byte(`{"metadata": {"labels": {"old": null, "new": "y"}}}`)},
			{Kind: "DaemonSet", Name: "net", Container: "main", Args: []string{"b c"}, Env: map[string]string{"MTU": "1400", "NEW": "n"}},
			{Kind: "DaemonSet", Name: "net", Container: "side", Args: []string{"d"}, RemoveProbeArgs: []string{"-bird"}},
		},
	})
	expected, _ := kube.Decode([]byte(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: net, labels: {new: "y"}}
spec:
  template:
    spec:
      initContainers: [{name: install, image: mirror/install}]
      containers:
        - {name: main, image: mirror/main, args: [a, b c], env: [{name: MTU, value: "1400"}, {name: KEEP, value: k}, {name: NEW, value: "n"}]}
        - {name: side, image: "mirror/k8s/upstream/side:v1", args: [d], livenessProbe: {exec: {command: [check, -felix]}}}
`))
	if err != nil || len(expected) != 1 || !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %v and error %v, expected %v", actual, err, expected)
	}
}

func TestPatchWithoutTargetFails(t *testing.T) {
	for expected, p := range map[string]config.Patch{
		"no Deployment net":  {Kind: "Deployment", Name: "net"},
		"no container other": {Kind: "DaemonSet", Name: "net", Container: "other"},
	} {
		if _, err := PatchManifest([]byte(upstream), config.RemoteManifest{Patches: []config.Patch{p}}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}
