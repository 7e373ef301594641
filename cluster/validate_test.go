package cluster

import (
	"fmt"
	"strings"
	"testing"
)

// Each case is text that follows minimalFile, or replaces a part of it as "old => new". It must produce
// exactly one problem, at the marker ^, whose message contains each part of expected.
var invalidFileCases = []struct{ text, expected string }{
	// File structure.
	{"kubernetes: 1.37.2 => ^kubernets: 1.37.2", `kubernets: unknown key|"kubernetes"`},
	{"    ^addrress: 192.0.2.12", `nodes[0].addrress: unknown key|"address"`},
	{"^name: again", "name: duplicates the key in line 1"},
	{"machine: {labels: {a: b, ^a: c}}", "machine.labels.a: duplicates the key"},
	{"machine: {kubelet: {args: {v: 1, ^--v: 2}}}", "args.v: duplicates the key"},
	{"name: demo\nkubernetes => ^kubernetes", "name: is missing"},
	{"network: ^big", "network: must be a mapping"},
	{"revision: ^{a: b}", "must be a scalar"},
	{"revision: ^!important", "quote"},
	{"version: ^2", "upgrade kubekiln"},
	{"^---\nname: other", "second YAML document"},
	{"^machine: a: b", "not valid YAML"},
	{"^revision: a:\u00a0b: c", "line 7 has a no-break space"},
	{"^\tmachine: {}", "line 7 is indented with a tab"},
	{"^```", "line 7 is a Markdown fence"},
	{"machine: {timeServers: [a, ^~]}", "timeServers[1]: is an empty item"},
	{"1.37.2 => ^1.40", "Kubernetes 1.40 is not supported|1.34 to 1.37"},
	{"1.37.2 => ^1.37.0-rc.1", "not a Kubernetes release"},

	// Nodes and ranges.
	{"nodes:\n  - name: cp1\n    role: control-plane => ^nodes:\n  - name: cp1", "no control plane"},
	{"control-plane => ^master", `"control-plane"`},
	{"  - {name: w1, role: ^wroker}", `"worker"`},
	{"  - {name: w1, role: ^gpu}", "add it under roles"},
	{"  - {name: ^CP1}", "nodes[1].name: cp1|nodes[0].name (line 4)"},
	{"  - {name: w1, address: ^192.0.2.11/24}", "nodes[0].address (line 6)"},
	{"    mac: 52:54:00:00:00:0a\n  - {name: w1, mac: ^52-54-00-00-00-0A}", "nodes[0].mac (line 7)"},
	{"  - {name: ^localhost}", "not localhost"},
	{"  - {name: ^w_1}", "not a DNS name"},
	{"  - ^{name: e1, role: etcd}", "needs a fixed address"},
	{"  - {name: w1, address: ^198.51.100.1}", "outside network.nodes (by default)"},
	{"  - {name: w1, ^address: [192.0.2.5, 192.0.2.6]}", "one IP family"},
	{"192.0.2.11 => ^192.0.2.255/24", "cannot be a machine's address"},
	{"192.0.2.11 => ^192.0.2.011", "not an address"},
	{"192.0.2.11 => ^127.0.0.1", "cannot be a machine's address"},
	{"    advertiseAddress: ^2001:db8::1", "an IPv4 address"},
	{"    link: {bond: ^802.3ad}", "list them under mac"},
	{"    link: {vlan: ^4095}", "1 to 4094"},
	{"vip: ^192.0.2.11", "nodes[0].address (line 6)"},
	{"192.0.2.11\n => 192.0.2.11/28\nnetwork: {nodes: 192.0.2.0/24}\nvip: ^192.0.2.99", "subnet of cp1"},
	{"vip: 192.0.2.10\nendpoint: ^192.0.2.9", "vip (line 7)"},
	{"endpoint: ^api.example.com:70000", "port"},
	{"network: {pods: ^10.96.0.0/16}", "overlaps 10.96.0.0/12 of network.services"},
	{"network: {services: ^10.244.0.0/24}", "overlaps 10.244.0.0/16 of network.pods"},
	{"network:\n  nodes: 192.0.2.0/24\n  pods: ^192.0.0.0/16", "network.nodes (line 8)"},
	{"  - name: w1\nnetwork: {pods: ^10.1.0.0/24}", "capacity for 1 nodes|nodes (line 3) lists 2"},
	{"network: {pods: ^10.244.1.0/16}", "10.244.0.0/16"},
	{"network: {pods: ^fd00::/56, services: 10.96.0.0/12}", "different IP families"},
	{"network: {pods: ^'10.1.0.0/16,fd00::/40'}", "use /48"},
	{"network: {services: ^10.96.0.0/29}", "/28"},
	{"network: {nodePorts: ^32767-30000}", "30000-32767"},
	{"network: {kubeProxy: ^false}", "cni: none"},
	{"network: {^calico: {backend: bird}}", "cni: calico"},
	{"network: {cni: calico, calico: {backend: none, encapsulation: ^Always}}", "Never"},

	// The control plane.
	{"controlPlane: {apiServer: {port: ^2379}}", "reserved"},
	{"controlPlane: {apiServer: {bindAddress: ^127.0.0.1}}", "could not reach"},
	{"controlPlane: {apiServer: {sans: [^a_b]}}", "DNS name"},
	{"controlPlane: {apiServer: {^authorizationModes: [RBAC]}}", "Node"},
	{"controlPlane: {apiServer: {authorizationModes: [Node, RBAC, ^Webhook]}}", "authorization-webhook-config-file"},
	{"controlPlane: {apiServer: {admissionPlugins: ^AlwaysPullImage}}", `"AlwaysPullImages"`},
	{"controlPlane: {apiServer: {admissionPlugins: ^PodSecurityPolicy}}", "use PodSecurity"},
	{"controlPlane: {apiServer: {tokenFile: ^text}}", "columns in line 1"},
	{"controlPlane: {apiServer: {tokenFile: ^absent}}", "cannot read"},
	{"controlPlane: {apiServer: {requestHeaders: {ca: ^text}}}", "no PEM certificate"},
	{"controlPlane: {apiServer: {logFile: ^/log}}", "/var"},
	{"controlPlane: {apiServer: {^insecure_port: 8080}}", "controlPlane.apiServer.port"},
	{"controlPlane: {scheduler: {config: ^text}}", "KubeSchedulerConfiguration"},
	{"controlPlane: {scheduler: {volumes: [{hostPath: /a}, ^{hostPath: /b, mountPath: /a}]}}", "volumes[0]"},
	{"controlPlane: {featureGates: {NoSuchThing: ^true}}", "not a known feature gate"},
	{"controlPlane: {featureGates: {MultiCIDRServiceAllocator: ^false}}", "locked"},
	{"controlPlane: {timeout: ^4}", "duration"},
	{"controlPlane: {user: {uid: ^0}}", "1 to"},
	{"controlPlane: {etcd: {dataDir: ^/srv/etcd}}", "/var"},
	{"controlPlane: {etcd: {install: ^package}}", "archive"},
	{"controlPlane: {etcd: {restoreDate: 2027-01-08, restoreFrom: ^absent.db}}", "cannot read"},
	{"controlPlane: {etcd: {restoreFrom: ^'https://b.example.com/a.db'}}", "needs restoreDate"},
	{"controlPlane: {etcd: {restoreFrom: 'https://b.example.com/a.db', restoreDate: ^2027-02-30}}", "YYYY-MM-DD"},
	{"controlPlane: {etcd: {restoreDate: ^2027-01-08}}", "without restoreFrom"},
	{"controlPlane: {etcd: {snapshots: {every: 0, uploadURL: ^'https://b.example.com'}}}", "every"},

	// Flags.
	{"controlPlane: {apiServer: {args: {^insecure-port: 0}}}", "controlPlane.apiServer.port"},
	{"controlPlane: {apiServer: {args: {^basic-auth-file: /a}}}", "tokenFile"},
	{"controlPlane: {apiServer: {args: {^admission-control: A}}}", "admissionPlugins"},
	{"controlPlane: {apiServer: {args: {anonymous-auth: ^false}}}", "anonymousAuth"},
	{"controlPlane: {apiServer: {args: {oidc-client-id: ^a}}}", "anonymousAuth"},
	{"controlPlane: {apiServer: {admissionPlugins: NodeRestriction, args: {disable-admission-plugins: ^NodeRestriction}}}", "also enabled"},
	{"controlPlane: {apiServer: {args: {^audit-log-maxag: 1}}}", `"audit-log-maxage"`},
	{"controlPlane: {apiServer: {args: {^event-ttl: 60}}}", "duration"},
	{"controlPlane: {apiServer: {args: {^profiling: no}}}", "true or false"},
	{"controlPlane: {apiServer: {args: {^endpoint-reconciler-type: leases}}}", "lease, master-count"},
	{"controlPlane: {apiServer: {args: {^tls-cipher-suites: AES}}}", "cipher suite"},
	{"controlPlane: {apiServer: {args: {^etcd-servers: null}}}", "cannot work without"},
	{"controlPlane: {etcd: {args: {^force-new-cluster: true}}}", "restoreFrom"},
	{"controlPlane: {etcd: {args: {^experimental-compaction-batch-limit: 1}}}", "it is now compaction-batch-limit"},
	{"machine: {kubelet: {args: {^pod-infra-container-image: p}}}", "images.names.pause"},
	{"machine: {kubelet: {args: {^feature-gates: Nothing=true}}}", "not a known feature gate"},
	{"machine: {kubelet: {config: {^maxpods: 1}}}", `"maxPods"`},
	{"machine: {kubelet: {config: {maxPods: ^many}}}", "an integer"},
	{"machine: {kubelet: {config: {maxPods: ^-1}}}", "from 0"},
	{"machine: {kubelet: {config: {cpuManagerPolicy: ^Static}}}", "none, static"},
	{"machine: {kubelet: {config: {kubeReserved: {memory: ^1GB}}}}", "512Mi"},
	{"machine: {kubelet: {config: {evictionHard: {memory: ^1Gi}}}}", "memory.available"},
	{"machine: {kubelet: {config: {^evictionSoft: {memory.available: 5%}}}}", "grace period"},
	{"machine: {kubelet: {^config: {imageGCHighThresholdPercent: 70}}}", "is 80"},
	{"controlPlane: {apiServer: {admissionPlugins: ^EventRateLimit}}", "admission-control-config-file"},
	{"machine: {kubelet: {config: {^cgroupDriver: cgroupfs}}}", "runtime.cgroupDriver"},

	// Credentials and software.
	{"pki: {^ca: {cert: text, key: text}}", "pki.etcdCA and pki.frontProxyCA"},
	{"bootstrapToken: {value: ^abc.hunter2}", "not a bootstrap token"},
	{"bootstrapToken: {value: ^abcdef.0123456789abcdef}", "example token"},
	{"bootstrapToken: {value: ^{env: KUBEKILN_TEST_UNSET}}", "KUBEKILN_TEST_UNSET"},
	{"bootstrapToken: {ttl: ^1d}", "24h"},
	{"bootstrapToken: {groups: ^system:masters}", "system:bootstrappers:"},
	{"bootstrapToken: {usages: ^signing}", "authentication"},
	{"secrets: {ageRecipients: ^AGE-SECRET-KEY-hunter2}", "private"},
	{"artifacts: {directory: ^text}", "is a file"},
	{"artifacts: {mirror: ^'me:hunter2@example.com'}", "https://"},
	{"base: {packages: ^a;b}", "Debian package"},
	{"images: {names: {^hyperkube: a}}", "was removed"},
	{"images: {repository: ^'https://r.example.com'}", "without a scheme"},
	{"images: {preload: ^absent.tar}", "cannot read"},
	{"registries: [{host: a.example.com}, {host: ^A.example.com}]", "registries[0].host"},
	{"registries: [^{host: a.example.com, password: hunter2}]", "username and password"},
	{"addons: {ingress: {httpsPort: ^30080}}", "httpPort"},
	{"addons: {ingress: {controller: nginx, httpPort: ^80}}", "network.nodePorts"},
	{"addons: {manifests: ^text}", "no Kubernetes object"},

	// Machines. An inherited error is reported once, in the layer that sets the value.
	{"machine: {runtime: {name: ^rkt}}", "containerd, docker"},
	{"  - name: w1\nmachine: {runtime: {name: ^docker}}", "machine.runtime.name|stock"},
	{"    os: flatcar\n    firewall: {type: ^firewalld}", "nodes[0].firewall.type"},
	{"roles: {control-plane: {ephemeral: ^true}}", "etcd member"},
	{"machine: {waitFor: ^192.0.2.11:6443}", "is the API"},
	{"machine: {waitFor: ^192.0.2.50}", "no port"},
	{"machine: {cloudProvider: {name: ^aws, config: text}}", "external"},
	{"machine: {proxy: {http: ^\"http://me:hunter2\\n@p\"}}", "line break"},
	{"machine: {labels: {a: ^two words}}", "label value"},
	{"machine: {labels: {^kubernetes.io/role: a}}", "may not set"},
	{"machine: {labels: {^node-role.kubernetes.io/control-plane: ''}}", "set role"},
	{"machine: {labels: {kubekiln.io/remove-after: ^soon}}", "never"},
	{"machine: {taints: ^a=b}", "NoSchedule"},
	{"machine: {taints: [a=1:NoSchedule, ^a=2:NoSchedule]}", "taints[0]"},
	{"machine: {sysctls: {vm.swappiness: ^\"1\\nkernel.panic=1\"}}", "line break"},
	{"machine: {sysctls: {net.ipv4.ip_forward: ^0}}", "forwarding"},
	{"machine: {sshKeys: ^~/.ssh/id_ed25519.pub}", "complete line"},
	{"machine: {files: [{path: ^/usr/bin/a}]}", "/etc, /var or /opt"},
	{"machine: {files: [{path: ^/etc/../usr/a}]}", "omit .."},
	{"machine: {files: [{path: /etc/a, mode: ^0999}]}", "octal"},
	{"machine: {files: [{path: /etc/a, content: a, source: ^text}]}", "keep one"},
	{"machine: {files: [{path: /etc/a}, ^{path: /etc/a}]}", "files[0]"},
	{"machine: {units: [{name: ^hello}]}", "hello.service"},
	{"machine: {units: [{name: a.service, content: ^ExecStart=/a}]}", "[Service]"},
	{"machine: {disks: [{match: {size: ^500}, mount: /var/a}]}", "480GB"},
	{"machine: {disks: [^{match: {serial: S}}]}", "mount and volumeGroup"},
	{"machine: {firewall: {allow: [{port: ^80/http}]}}", "tcp, udp"},
}

func editMinimalFile(text string) string {
	if old, replacement, ok := strings.Cut(text, " => "); ok {
		return strings.Replace(minimalFile, old, replacement, 1)
	}
	return minimalFile + text
}

func TestInvalidFileReportsOneProblem(t *testing.T) {
	path := createClusterDirectory(t, map[string]string{"text": "hunter2\n"})
	for _, m := range invalidFileCases {
		t.Run(m.text, func(t *testing.T) {
			before, after, _ := strings.Cut(editMinimalFile(m.text), "^")
			position := fmt.Sprintf("%s:%d:%d: ", path, 1+strings.Count(before, "\n"), len(before)-strings.LastIndex(before, "\n"))
			problems := parseProblems(t, path, before+after)
			actual := problems.Error()
			for expected := range strings.SplitSeq(position+"|"+m.expected, "|") {
				if len(problems) != 1 || !strings.Contains(actual, expected) || strings.Contains(actual, "hunter2") {
					t.Fatalf("got %s\nexpected one problem with %q and no secret", actual, expected)
				}
			}
		})
	}
}

func TestParseReportsAllProblems(t *testing.T) {
	var fields []string
	for _, p := range parseProblems(t, "c.yaml", minimalFile+`  - {name: cp1, mac: x}
network: {pods: 10.96.0.0/16, cnii: none, nodePorts: 2-1}
machine: {os: plan9}`) {
		fields = append(fields, p.Field)
	}
	assertPrinted(t, "[nodes[1].name nodes[1].mac network.pods network.cnii network.nodePorts machine.os]", fields)
}

func TestValidFilesAreAccepted(t *testing.T) {
	for _, text := range []string{
		"1.37.2 => 1.34\nmachine: {kubelet: {args: {pod-infra-container-image: p}}}",
		"1.37.2 => 1.36\ncontrolPlane: {etcd: {args: {experimental-compaction-batch-limit: 1}}}",
		"controlPlane: {apiServer: {anonymousAuth: false, args: {oidc-client-id: a, apiserver-count: 3, profiling: null}}}",
		"  - name: w1\nnetwork: {pods: 10.1.0.0/24}\ncontrolPlane: {controllerManager: {args: {node-cidr-mask-size: 26}}}",
		"vip: 192.0.2.10\nendpoint: api.example.com",
		"roles: {worker: {waitFor: '192.0.2.11:6443', ephemeral: true}}",
		"machine: {labels: {node-role.kubernetes.io/gpu: '', topology.kubernetes.io/zone: a, node.kubernetes.io/pool: b}}",
		"network: {gateway: [192.0.2.1, 198.51.100.1]}",
		"network: {cni: none, kubeProxy: false}",
		"network: {cni: calico, calico: {backend: none}}",
		"images: {repository: 'localhost:5000', names: {pause: 'r.example.com:5000/a/pause:3.10', coredns: ''}}",
	} {
		mustParse(t, editMinimalFile(text))
	}
}
