package cluster

import (
	"net/url"
	"slices"
	"strings"
)

func (l *loader) checkControlPlane() {
	c := l.cluster
	controlPlane := &c.ControlPlane
	if controlPlane.Timeout == 0 {
		l.errorf("controlPlane.timeout", "must be greater than 0; use a duration such as 4m")
	}
	if controlPlane.User.Name == "root" {
		l.errorf("controlPlane.user.name", "must be an unprivileged account; choose a name such as kube")
	}
	for name, enabled := range controlPlane.FeatureGates {
		if err := checkFeatureGate(name, enabled, c.Kubernetes); err != nil {
			l.errorf(joinFieldPath("controlPlane.featureGates", name), "%v", err)
		}
	}
	l.checkAPIServer(&controlPlane.APIServer)
	l.checkAuthorization(&controlPlane.APIServer)
	l.checkFlagConflicts()
	l.checkRestrictions()

	if controlPlane.Scheduler.TopoLVM && controlPlane.Scheduler.Config.Path != "" {
		l.errorf("controlPlane.scheduler.topolvm", "is a scheduler configuration, and so is %s; set only one",
			l.describeLocation("controlPlane.scheduler.config"))
	}
	l.checkContent("controlPlane.scheduler.config", controlPlane.Scheduler.Config, checkSchedulerConfig)
	for i, component := range []Component{controlPlane.APIServer.Component, controlPlane.ControllerManager, controlPlane.Scheduler.Component} {
		mounts, field := uniqueValues[string]{}, "controlPlane."+[]string{"apiServer", "controllerManager", "scheduler"}[i]+".volumes"
		for j, v := range component.Volumes {
			mounts.addUnique(l.problemCollector, v.MountPath, formatIndexPath(field, j))
		}
	}
}

const apiField = "controlPlane.apiServer."

func (l *loader) checkAPIServer(api *APIServer) {
	c := l.cluster
	l.checkPortIsFree(apiField+"port", api.Port)
	for _, n := range c.ListNodesByRole(RoleControlPlane) {
		if bind := api.BindAddress; bind.IsValid() && !bind.IsUnspecified() && (c.VIP.IsValid() || !slices.Contains(n.IPs(), bind)) {
			l.errorf(apiField+"bindAddress", `other nodes could not reach an API server that listens only on %s; write "::" or 0.0.0.0`, bind)
		}
		if api.LogFile != "" && n.OS == OSKiln && !isUnderDirectory(api.LogFile, "/var") {
			l.errorf(apiField+"logFile", "only /var persists on os kiln; choose a path such as /var/log/kube-apiserver.log")
		}
	}
	for i, plugin := range api.AdmissionPlugins {
		field := formatElementPath(apiField+"admissionPlugins", i, len(api.AdmissionPlugins))
		if err := checkAdmissionPlugin(plugin, c.Kubernetes); err != nil {
			l.errorf(field, "%v", err)
		}
		if (plugin == "EventRateLimit" || plugin == "ImagePolicyWebhook") && api.Args["admission-control-config-file"] == nil {
			l.errorf(field, "%s requires a configuration file; add it with files, and set its path in %sargs as admission-control-config-file", plugin, apiField)
		}
	}
	if _, err := url.Parse(api.ServiceAccountIssuer); err != nil && strings.Contains(api.ServiceAccountIssuer, ":") {
		l.errorf(apiField+"serviceAccountIssuer", "an issuer with a colon must be a URL; use one such as https://issuer.example.com")
	}
	if err := checkCommandLineValue(api.ServiceAccountIssuer); err != nil {
		l.errorf(apiField+"serviceAccountIssuer", "%v", err)
	}
	l.loadTokenFile(&api.TokenFile)
	l.checkContent(apiField+"requestHeaders.ca", api.RequestHeaders.CA, checkCertificates)
}

func (l *loader) checkAuthorization(api *APIServer) {
	const field = apiField + "authorizationModes"
	modes := uniqueValues[string]{}
	for i, mode := range api.AuthorizationModes {
		modes.addUnique(l.problemCollector, mode, formatIndexPath(field, i))
	}
	if modes["AlwaysAllow"] == "" && (modes["Node"] == "" || modes["RBAC"] == "") {
		l.errorf(field, "kubelets need Node, and the other components RBAC; list both")
	}
	for mode, flag := range map[string]string{"Webhook": "authorization-webhook-config-file", "ABAC": "authorization-policy-file"} {
		_, replaced := api.Args["authorization-mode"]
		switch listed, configured := modes[mode] != "", api.Args[flag] != nil; {
		case replaced:
		case listed && !configured:
			l.errorf(modes[mode], "%s requires a configuration file; add it with files, and set its path in %sargs as %s", mode, apiField, flag)
		case configured && !listed:
			l.errorf(apiField+"args."+flag, "the API server rejects this flag without the mode %s; add that to authorizationModes", mode)
		}
	}
}

const etcdField = "controlPlane.etcd."

func (l *loader) checkEtcd() {
	etcd := &l.cluster.ControlPlane.Etcd
	if etcd.External != nil {
		l.checkExternalEtcd(etcd)
		return
	}
	if etcd.Snapshots.Every == 0 && etcd.Snapshots.UploadURL != "" {
		l.errorf(etcdField+"snapshots.uploadURL", "nothing is uploaded while every is 0; set an interval such as 6h, or remove this")
	}
	if IsURL(etcd.RestoreFrom) {
		if _, err := checkFormat("URL", etcd.RestoreFrom); err != nil {
			l.errorf(etcdField+"restoreFrom", "%v", err)
		}
	} else if etcd.RestoreFrom != "" {
		l.checkExists(etcdField+"restoreFrom", etcd.RestoreFrom, false)
	}
	switch {
	case etcd.RestoreFrom != "" && etcd.RestoreDate == "" && !l.rejectedFields[etcdField+"restoreDate"]:
		l.errorf(etcdField+"restoreFrom", "needs restoreDate, so that the request expires; add restoreDate with today's date as YYYY-MM-DD, "+
			"or remove restoreFrom if the restore is finished")
	case etcd.RestoreFrom == "" && etcd.RestoreDate != "" && !l.rejectedFields[etcdField+"restoreFrom"]:
		l.errorf(etcdField+"restoreDate", "has no effect without restoreFrom; add that, or remove this")
	}
}

func (l *loader) checkExternalEtcd(etcd *Etcd) {
	external, defaults := etcd.External, getDefaultSection[Etcd](l)
	for key, set := range map[string]bool{
		"install": etcd.Install != defaults.Install, "dataDir": etcd.DataDir != defaults.DataDir,
		"snapshots":   etcd.Snapshots != defaults.Snapshots && etcd.Snapshots.Every != 0,
		"restoreFrom": etcd.RestoreFrom != "", "restoreDate": etcd.RestoreDate != "", "args": len(etcd.Args) > 0,
	} {
		if set {
			l.errorf(etcdField+key, "has no effect, since %s means that kubekiln runs no etcd; remove one of them", l.describeLocation(etcdField+"external"))
		}
	}
	for i, n := range l.cluster.Nodes {
		if n.Role == RoleEtcd {
			l.errorf(formatIndexPath("nodes", i)+".role", "%s means that kubekiln runs no etcd; remove it, or this node", l.describeLocation(etcdField+"external"))
		}
	}
	for i, endpoint := range external.Endpoints {
		if err := checkCommandLineValue(endpoint); err != nil {
			l.errorf(formatElementPath(etcdField+"external.endpoints", i, len(external.Endpoints)), "%v", err)
		}
		if strings.HasPrefix(endpoint, "http:") {
			l.errorf(formatElementPath(etcdField+"external.endpoints", i, len(external.Endpoints)),
				"without TLS, anyone on the network could take over the cluster; specify an https:// URL")
		}
	}
	l.checkContent(etcdField+"external.ca", external.CA, checkCertificates)
	if l.checkContent(etcdField+"external.cert", external.Cert, checkCertificates) {
		l.checkContent(etcdField+"external.key", external.Key, func(key []byte) error { return checkKeyPair(external.Cert.Data, key) })
	}
}
