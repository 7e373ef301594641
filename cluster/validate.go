package cluster

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// validate checks the constraints between fields. Individual values were validated during decoding.
func (l *loader) validate() {
	c := l.cluster
	l.checkNetwork()
	l.checkNodes()
	l.checkEndpoint()
	l.checkControlPlane()
	l.checkEtcd()
	l.checkCredentials()
	l.checkSoftware()

	for _, role := range slices.Sorted(maps.Keys(c.Roles)) {
		if m := c.Roles[role]; IsWorkerRole(role) {
			l.checkMachine(&m, machineLayers{role: role})
		}
	}
	members := c.ListEtcdMembers()
	for i := range c.Nodes {
		n := &c.Nodes[i]
		// A node whose role was rejected has inherited the wrong settings.
		if layers := (machineLayers{node: formatIndexPath("nodes", i), role: n.Role}); !l.rejectedFields[layers.node+".role"] {
			l.checkMachine(&n.Machine, layers)
			if len(members) > 0 && members[0].Role == n.Role {
				l.checkEtcdMember(n, layers)
			}
		}
	}
}

func (l *loader) checkCredentials() {
	c := l.cluster
	var configured, missing []string
	for i, ca := range []*CustomCA{c.PKI.CA, c.PKI.EtcdCA, c.PKI.FrontProxyCA} {
		if field := []string{"pki.ca", "pki.etcdCA", "pki.frontProxyCA"}[i]; ca != nil {
			configured = append(configured, field)
		} else if !l.rejectedFields[field] {
			missing = append(missing, field)
		}
	}
	if len(configured) > 0 && len(missing) > 0 {
		l.errorf(configured[0], "custom CAs must be set for all three or none; add %s", strings.Join(missing, " and "))
	}
	if !slices.Contains(c.BootstrapToken.Usages, "authentication") {
		l.errorf("bootstrapToken.usages", "without authentication no unnamed machine could join; add it")
	}
}

func (l *loader) checkSoftware() {
	c := l.cluster
	if dir := c.Artifacts.Directory; dir != "" {
		l.checkExists("artifacts.directory", dir, true)
	}
	for i, image := range c.Images.Preload {
		field := formatElementPath("images.preload", i, len(c.Images.Preload))
		if IsArchive(image) {
			l.checkExists(field, image, false)
		} else if _, err := checkImage("image", image); err != nil && image != "" {
			l.errorf(field, "%v, or an archive whose name ends in .tar", err)
		}
	}
	hosts := uniqueValues[string]{}
	for i, r := range c.Registries {
		hosts.addUnique(l.problemCollector, r.Host, formatIndexPath("registries", i)+".host")
	}
	if ingress := c.Addons.Ingress; ingress != nil {
		ports := uniqueValues[int]{}
		ports.addUnique(l.problemCollector, c.ControlPlane.APIServer.Port, "controlPlane.apiServer.port")
		for i, port := range []int{ingress.HTTPPort, ingress.HTTPSPort} {
			field := []string{"addons.ingress.httpPort", "addons.ingress.httpsPort"}[i]
			ports.addUnique(l.problemCollector, port, field)
			l.checkPortIsFree(field, port)
			if r := c.Network.NodePorts; ingress.Controller == "nginx" && (port < r.First || port > r.Last) {
				l.errorf(field, "nginx is reached through NodePorts, and %d is outside %s, %s; choose a port within, or traefik",
					port, l.describeLocation("network.nodePorts"), r)
			}
		}
	}
}

// IsArchive reports whether an entry of images.preload is a local file and not a reference.
func IsArchive(image string) bool { return strings.HasSuffix(image, ".tar") }

func (l *loader) checkExists(field, configuredPath string, expectDirectory bool) {
	path := l.cluster.ResolvePath(configuredPath)
	switch info, err := os.Stat(path); {
	case err != nil:
		l.errorf(field, "%v", newPathError(configuredPath, path, err))
	case expectDirectory && !info.IsDir():
		l.errorf(field, "%s is a file, expected a directory", quoteRedacted(configuredPath))
	case !expectDirectory && info.IsDir():
		l.errorf(field, "%s is a directory, expected a file", quoteRedacted(configuredPath))
	}
}

// ReservedPorts are those of SSH, etcd, the overlay and the Kubernetes daemons, in ascending order.
var ReservedPorts = []PortRange{{22, 22}, {2379, 2382}, {4789, 4789}, {10248, 10259}}

func (l *loader) checkPortIsFree(field string, port int) {
	if slices.ContainsFunc(ReservedPorts, func(r PortRange) bool { return r.First <= port && port <= r.Last }) {
		l.errorf(field, "port %d is reserved on nodes; choose one outside %v", port, ReservedPorts)
	}
}
