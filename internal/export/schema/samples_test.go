package schema

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// The worker is listed first, since it is the node whose keys are set.
const twoNodes = `
name: test
kubernetes: 1.37.2
artifacts: {directory: bin, mirror: "https://files.example.com"}
network: {nodes: 192.0.2.0/24}
roles: {gpu: {}}
nodes:
  - {name: w1, address: 192.0.2.21/24, mac: "52:54:00:00:00:21"}
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

// The outputs that a key can affect. Most keys affect both formats of user data.
const (
	inUserData = project.IgnitionFile + "," + project.UserDataFile
	inFiles    = "files"
	inImage    = "inputs of the image"
	inExport   = "kubeadm export"
	inSecrets  = "secrets file"
)

// sample is a value for one key. prerequisites are the other settings that the key requires to have an effect.
type sample struct{ value, prerequisites, outputName, node, expectedContent string }

const (
	calico    = "network: {cni: calico}"
	external  = "controlPlane: {etcd: {external: {endpoints: 'https://192.0.2.40:2379', ca: a.crt, cert: a.crt, key: a.key}}}"
	customCAs = "pki: {ca: {cert: a.crt, key: a.key}, etcdCA: {cert: b.crt, key: b.key}, frontProxyCA: {cert: c.crt, key: c.key}}"
	registry  = "registries: [{host: r.example.com, username: me, password: one}]"
	restore   = "controlPlane: {etcd: {restoreFrom: 'https://backup.example.com/a.db', restoreDate: '2027-01-08'}}"
	ingress   = "addons: {ingress: {}}"
)

var clusterSamples = map[string]sample{
	"name": {value: "other"}, "kubernetes": {value: "1.36.1"}, "revision": {value: "two", node: "w1"},
	"endpoint": {value: "api.example.com"}, "vip": {value: "192.0.2.10"},

	"network.nodes": {value: "192.0.0.0/16"}, "network.pods": {value: "10.1.0.0/16"}, "network.services": {value: "10.2.0.0/16"},
	"network.gateway": {value: "192.0.2.1"}, "network.nameservers": {value: "192.0.2.1"}, "network.domain": {value: "k8s.example"},
	"network.nodePorts": {value: "20000-32767"}, "network.cni": {value: "none"},
	"network.kubeProxy":              {value: "false", prerequisites: "network: {cni: none}"},
	"network.calico.iptablesBackend": {value: "NFT", prerequisites: calico}, "network.calico.mtu": {value: "1400", prerequisites: calico},
	"network.calico.backend": {value: "bird", prerequisites: calico}, "network.calico.encapsulation": {value: "CrossSubnet", prerequisites: calico},

	"controlPlane.packaging": {value: "static-pods"}, "controlPlane.schedulable": {value: "true"},
	"controlPlane.user.name": {value: "k8s"}, "controlPlane.user.uid": {value: "700"}, "controlPlane.user.gid": {value: "700"},
	"controlPlane.timeout": {value: "9m", outputName: inExport}, "controlPlane.verbosity": {value: "3"},
	"controlPlane.featureGates": {value: "{AllBeta: true}"},

	"controlPlane.apiServer.port": {value: "7443"}, "controlPlane.apiServer.bindAddress": {value: "'::'"},
	"controlPlane.apiServer.sans": {value: "lb.example.com"}, "controlPlane.apiServer.admissionPlugins": {value: "AlwaysPullImages"},
	"controlPlane.apiServer.authorizationModes": {value: "[RBAC, Node]"}, "controlPlane.apiServer.anonymousAuth": {value: "false"},
	"controlPlane.apiServer.tokenFile": {value: "tokens.csv"}, "controlPlane.apiServer.logFile": {value: "/var/log/api.log"},
	"controlPlane.apiServer.serviceAccountIssuer": {value: "https://issuer.example.com"},
	"controlPlane.apiServer.requestHeaders.user":  {value: "X-User"}, "controlPlane.apiServer.requestHeaders.group": {value: "X-Group"},
	"controlPlane.apiServer.requestHeaders.extraPrefix": {value: "X-Extra-"}, "controlPlane.apiServer.requestHeaders.ca": {value: "a.crt"},
	"controlPlane.scheduler.config": {value: "scheduler.yaml"}, "controlPlane.scheduler.topolvm": {value: "true"},

	"controlPlane.etcd.install": {value: "package", prerequisites: "machine: {os: debian}"}, "controlPlane.etcd.dataDir": {value: "/var/etcd"},
	"controlPlane.etcd.snapshots.every": {value: "1h"}, "controlPlane.etcd.snapshots.keep": {value: "3"},
	"controlPlane.etcd.snapshots.uploadURL": {value: "https://backup.example.com/"},
	"controlPlane.etcd.restoreFrom":         {value: "https://backup.example.com/b.db", prerequisites: restore},
	"controlPlane.etcd.args":                {value: "{log-level: debug}"},
	"controlPlane.etcd.restoreDate":         {value: "'2027-01-09'", prerequisites: restore},
	"controlPlane.etcd.external.endpoints":  {value: "https://192.0.2.41:2379", prerequisites: external},
	"controlPlane.etcd.external.ca":         {value: "b.crt", prerequisites: external},
	"controlPlane.etcd.external.cert":       {value: "a.crt", prerequisites: strings.Replace(external, "ca: a", "ca: b", 1), expectedContent: "a.crt"},
	"controlPlane.etcd.external.key":        {value: "a.key", prerequisites: external, expectedContent: "a.key"},

	"pki.algorithm": {value: "rsa-2048", expectedContent: "rsa-2048"}, "pki.directory": {value: "/etc/pki/k8s"},
	"pki.ca.cert":           {value: "a.crt", prerequisites: customCAs, expectedContent: "a.crt"},
	"pki.ca.key":            {value: "a.key", prerequisites: customCAs, expectedContent: "a.key"},
	"pki.etcdCA.cert":       {value: "b.crt", prerequisites: customCAs, expectedContent: "b.crt"},
	"pki.etcdCA.key":        {value: "b.key", prerequisites: customCAs, expectedContent: "b.key"},
	"pki.frontProxyCA.cert": {value: "c.crt", prerequisites: customCAs, expectedContent: "c.crt"},
	"pki.frontProxyCA.key":  {value: "c.key", prerequisites: customCAs, expectedContent: "c.key"},
	"bootstrapToken.value":  {value: "sample.0a1b2c3d4e5f6g7h"}, "bootstrapToken.ttl": {value: "1h"},
	"bootstrapToken.groups": {value: "system:bootstrappers:mine"}, "bootstrapToken.usages": {value: "authentication"},
	"secrets.ageRecipients": {value: generateAgeRecipient(), outputName: inSecrets, expectedContent: "AGE ENCRYPTED"},

	"artifacts.directory": {value: "other"}, "artifacts.mirror": {value: "https://other.example.com"},
	"base.packages": {value: "lvm2", outputName: inImage}, "base.firmware": {value: "firmware-bnx2", outputName: inImage},
	"base.kernelArgs": {value: "nosmt", outputName: inImage}, "base.debianMirror": {value: "https://apt.example.com/debian", outputName: inImage},
	"images.repository": {value: "r.example.com/k8s"}, "images.names": {value: "{pause: 'pause:1'}"},
	"images.preload":    {value: "r.example.com/app:1", outputName: inImage},
	"registries.0.host": {value: "s.example.com", prerequisites: registry}, "registries.0.mirrors": {value: "https://m.example.com", prerequisites: registry},
	"registries.0.username": {value: "you", prerequisites: registry}, "registries.0.password": {value: "two", prerequisites: registry},
	"registries.0.ca": {value: "a.crt", prerequisites: registry},

	"addons.nodeLocalDNS": {value: "true"}, "addons.dnsAutoscaler": {value: "true"}, "addons.manifests": {value: "manifest.yaml"},
	"addons.ingress.controller": {value: "nginx", prerequisites: ingress}, "addons.ingress.args": {value: "--v=2", prerequisites: ingress},
	"addons.ingress.httpPort": {value: "31080", prerequisites: ingress}, "addons.ingress.httpsPort": {value: "31443", prerequisites: ingress},

	"nodes.0.name": {value: "w2", node: "w2", expectedContent: "w2"}, "nodes.0.role": {value: "gpu"}, "nodes.0.address": {value: "192.0.2.22/24"},
	"nodes.0.mac": {value: "52-54-00-00-00-22"}, "nodes.0.revision": {value: "two"},
	"nodes.0.link.bond": {value: "802.3ad"}, "nodes.0.link.vlan": {value: "10"}, "nodes.0.link.mtu": {value: "9000"},
	"nodes.0.advertiseAddress": {value: "192.0.2.99", node: "cp1", prerequisites: "nodes: [{name: cp1, role: control-plane, address: 192.0.2.11/24}]"},
}

// componentSamples apply to the API server, controller manager and scheduler, with prerequisites relative to each.
var componentSamples = map[string]sample{
	"args":                {value: "{v: 5}"},
	"volumes.0.hostPath":  {value: "/srv/b", prerequisites: "volumes: [{hostPath: /srv/a}]"},
	"volumes.0.mountPath": {value: "/srv/b", prerequisites: "volumes: [{hostPath: /srv/a}]"},
	"volumes.0.readOnly":  {value: "true", prerequisites: "volumes: [{hostPath: /srv/a}]"},
}

const (
	stock = "os: debian"
	disk  = "disks: [{match: {serial: S1}, mount: /var/a}]"
	proxy = "proxy: {http: 'http://p.example.com'}"
	allow = "firewall: {allow: [{port: 80}]}"
	file  = "files: [{path: /etc/a}]"
	unit  = "units: [{name: a.service, content: '[Service]', enabled: true}]"
)

// machineSamples apply to machine, a role and a node.
var machineSamples = map[string]sample{
	"os": {value: "rhel"}, "platform": {value: "openstack"}, "arch": {value: "arm64"}, "configURL": {value: "https://c.example.com"},
	"install.disk.path": {value: "/dev/sda", outputName: inImage}, "install.disk.serial": {value: "S1", outputName: inImage},
	"install.disk.model": {value: "M*", outputName: inImage}, "install.disk.size": {value: "1TB", outputName: inImage},
	"install.wipe": {value: "true", outputName: inImage}, "ephemeral": {value: "true", outputName: inImage},
	"disks.0.match.path": {value: "/dev/sdb", prerequisites: disk}, "disks.0.match.serial": {value: "S2", prerequisites: disk},
	"disks.0.match.model": {value: "M*", prerequisites: disk}, "disks.0.match.size": {value: "1TB", prerequisites: disk},
	"disks.0.mount":       {value: "/var/b", prerequisites: disk},
	"disks.0.volumeGroup": {value: "b", prerequisites: "disks: [{match: {serial: S1}, volumeGroup: a}]"},
	"runtime.name":        {value: "docker", prerequisites: stock}, "runtime.install": {value: "package", prerequisites: stock},
	"runtime.socket": {value: "/run/other.sock"}, "runtime.cgroupDriver": {value: "cgroupfs"},
	"kubelet.args": {value: "{v: 5}"}, "kubelet.config": {value: "{maxPods: 50}"}, "kubeProxy.args": {value: "{v: 5}"},
	"cloudProvider.name": {value: "external"}, "cloudProvider.config": {value: "tokens.csv", prerequisites: "cloudProvider: {name: external}"},
	"proxy.http": {value: "http://p.example.com"}, "proxy.https": {value: "http://p.example.com"},
	"proxy.noProxy": {value: ".example.com", prerequisites: proxy}, "proxy.for": {value: "kubelet", prerequisites: proxy},
	"firewall.type": {value: "iptables"}, "firewall.zone": {value: "k8s", prerequisites: stock}, "firewall.podMetadata": {value: "true"},
	"firewall.allow.0.port": {value: "81", prerequisites: allow}, "firewall.allow.0.from": {value: "192.0.2.5", prerequisites: allow},
	"labels": {value: "{a: b}"}, "taints": {value: "a:NoSchedule"},
	"sshUser": {value: "me", prerequisites: "sshKeys: " + sshKey}, "sshKeys": {value: sshKey},
	"timeServers": {value: "ntp.example.com"}, "sysctls": {value: "{vm.swappiness: 1}"}, "kernelModules": {value: "nbd"},
	"waitFor":      {value: "192.0.2.50:5000"},
	"files.0.path": {value: "/etc/b", prerequisites: file}, "files.0.content": {value: "a", prerequisites: file},
	"files.0.source": {value: "tokens.csv", prerequisites: file}, "files.0.mode": {value: "'0600'", prerequisites: file},
	"units.0.name": {value: "b.service", prerequisites: unit}, "units.0.content": {value: "'[Unit]'", prerequisites: unit},
	"units.0.enabled": {value: "false", prerequisites: unit},
}

// getSample returns a key's sample, and the cluster file without and with its value.
func getSample(t *testing.T, path string) (s sample, before, after yamlMap) {
	s, found := clusterSamples[path]
	section := ""
	for _, prefix := range []string{"machine", "roles.worker", "nodes.0", "controlPlane.apiServer", "controlPlane.controllerManager", "controlPlane.scheduler"} {
		table, node := machineSamples, "w1"
		if strings.HasPrefix(prefix, "controlPlane") {
			table, node = componentSamples, "cp1"
		}
		if key, ok := strings.CutPrefix(path, prefix+"."); ok {
			if !found {
				s, found = table[key]
				section = prefix + "."
			}
			s.node = cmp.Or(s.node, node)
		}
	}
	if !found {
		t.Fatal("this key needs a sample that shows its effect")
	}
	if s.expectedContent != "" {
		s.outputName = cmp.Or(s.outputName, inFiles)
	}
	s.node, s.outputName = cmp.Or(s.node, "cp1"), cmp.Or(s.outputName, inUserData)
	files := [2]yamlMap{parseYAML[yamlMap](t, twoNodes), parseYAML[yamlMap](t, twoNodes)}
	for _, file := range files {
		if section == "" {
			mergeMaps(file, parseYAML[yamlMap](t, s.prerequisites))
			continue
		}
		for key, value := range parseYAML[yamlMap](t, s.prerequisites) {
			setPath(file, strings.Split(section+key, "."), value)
		}
	}
	if path == "machine.ephemeral" {
		setPath(files[1], []string{"roles", "control-plane", "ephemeral"}, false)
	}
	setPath(files[1], strings.Split(path, "."), parseYAML[any](t, s.value))
	return s, files[0], files[1]
}

func generateAgeRecipient() string {
	identity, _ := age.GenerateX25519Identity()
	return identity.Recipient().String()
}

// writeSampleFiles writes the files that samples name, and returns their contents.
func writeSampleFiles(t *testing.T, dir string) map[string]string {
	helper := readHelper(t, dir)
	files := map[string]string{
		"tokens.csv": "token,me,1\n", "scheduler.yaml": schedulerConfig, "manifest.yaml": manifest,
		"other/kubekiln-node": string(helper) + "other",
	}
	for _, name := range []string{"a", "b", "c"} {
		ca := newCA(t)
		files[name+".crt"], files[name+".key"] = string(ca.Cert), string(ca.Key)
	}
	for name, content := range files {
		testutil.WriteFile(t, filepath.Join(dir, name), content, 0o600)
	}
	return files
}
