package cluster

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// inheritedSettings sets a non-default value for a key of every type that a role or node can inherit.
const inheritedSettings = `
machine:
  os: debian
  install: {disk: {serial: S1}, wipe: true}
  disks: [{match: {serial: S2}, mount: /var/data}]
  firewall: {type: none, podMetadata: true, allow: [{port: 9100/tcp}]}
  proxy: {http: "http://proxy.example.com", for: runtime}
  kubelet: {args: {v: 2}, config: {maxPods: 10}}
  labels: {site: east}
  taints: ["a=b:NoSchedule"]
  sshKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA]
  files: [{path: /etc/a}]
  units: [{name: a.service}]
`

// nestValue returns flow-style YAML that sets a dotted key path to value.
func nestValue(keyPath, value string) string {
	return strings.ReplaceAll(keyPath, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(keyPath, "."))
}

func getSetting(m Machine, keyPath string) any {
	v := reflect.ValueOf(m)
	for name := range strings.SplitSeq(keyPath, ".") {
		for _, key := range ListKeys(v.Type()) {
			if key.Name == name {
				v = v.FieldByIndex(key.Field.Index)
			}
		}
	}
	return v.Interface()
}

func TestNullRestoresTheDefault(t *testing.T) {
	defaults, inherited := mustParse(t, minimalFile).Machine, mustParse(t, minimalFile+inheritedSettings).Machine
	for keyPath := range strings.FieldsSeq(`os install install.wipe install.disk disks firewall firewall.type firewall.podMetadata
		firewall.allow proxy proxy.http proxy.for kubelet kubelet.args kubelet.config labels taints sshKeys files units`) {
		for _, null := range []string{"null", "~"} {
			c := mustParse(t, minimalFile+fmt.Sprintf("  - {name: w1, %[1]s}\n  - {name: g1, role: gpu}\nroles: {gpu: {%[1]s}}",
				nestValue(keyPath, null))+inheritedSettings)
			for i, expected := range []Machine{inherited, defaults, defaults} {
				if actual := getSetting(c.Nodes[i].Machine, keyPath); !reflect.DeepEqual(actual, getSetting(expected, keyPath)) {
					t.Errorf("%s: %s: node %s has %v, expected %v", keyPath, null, c.Nodes[i].Name, actual, getSetting(expected, keyPath))
				}
			}
		}
	}
}

func TestAmbiguousEmptyValuesAreRejected(t *testing.T) {
	for _, setting := range [][2]string{
		{"install.wipe", ""}, {"install.wipe", `""`}, {"install.disk", ""}, {"firewall.podMetadata", ""}, {"sshKeys", ""},
		{"files", "[]"}, {"units", "[]"}, {"install.disk", "{}"}, {"install.disk.serial", `""`}, {"install.disk", "{model: M, serial: null}"},
		{"firewall.allow", "[{port: 1, from: []}]"}, {"firewall.allow", "[{port: 1, from: null}]"},
		{"firewall.allow", "[{port: 1, from: }]"}, {"firewall.allow", `[{port: 1, from: ""}]`},
		{"kubelet.config.tlsCipherSuites", "[]"}, {"kubelet.args.tls-cipher-suites", "[]"}, {"kubeProxy.args.nodeport-addresses", "[]"},
	} {
		_, err := Parse("c.yaml", []byte(minimalFile+"  - {name: w1, "+nestValue(setting[0], setting[1])+"}"+inheritedSettings))
		if err == nil || !strings.Contains(err.Error(), "nodes[1]."+setting[0]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %s: error is %v, expected one problem at that key", setting[0], setting[1], err)
		}
	}
	for _, setting := range [][2]string{{"network.nodes", "[]"}, {"controlPlane.featureGates.InPlacePodVerticalScaling", ""}} {
		if _, err := Parse("c.yaml", []byte(minimalFile+nestValue(setting[0], setting[1]))); err == nil || !strings.Contains(err.Error(), setting[0]+": is empty") {
			t.Errorf("%s: %s: error is %v, expected that the key is empty", setting[0], setting[1], err)
		}
	}
}

func TestUnambiguousEmptyValuesAreAccepted(t *testing.T) {
	c := mustParse(t, minimalFile+"    labels:\n    firewall:\n    timeServers:\n    ephemeral: ''\n    taints: []\n"+
		"    files: [{path: /etc/b, mode: ''}]"+inheritedSettings)
	n := c.Nodes[0]
	assertPrinted(t, "map[site:east] none [] true", n.Labels, n.Firewall.Type, n.Taints, n.Files[1].Mode == nil)
	mustParse(t, minimalFile+"    files: []\n    units: []\n    install: {wipe: }")
}
