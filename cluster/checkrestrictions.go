package cluster

import (
	"bytes"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// PodSecurityLabel sets the Pod Security level that is enforced in a namespace, whatever the cluster-wide default.
const PodSecurityLabel = "pod-security.kubernetes.io/enforce"

// checkRestrictions rejects args that would disable a default restriction as a side effect, because the
// component's own default for a removed flag is permissive.
func (l *loader) checkRestrictions() {
	controlPlane := &l.cluster.ControlPlane
	api, args := &controlPlane.APIServer, controlPlane.APIServer.Args
	const opensAnonymous = "without this flag kube-apiserver admits anonymous requests on every path; "
	for _, rule := range []struct {
		isViolated     bool
		field, message string
	}{
		{api.AnonymousAuth == nil && args.isCleared("authentication-config") && args["anonymous-auth"] == nil,
			"apiServer.args.authentication-config", opensAnonymous + "set " + apiField + "anonymousAuth to true or false"},
		{api.AnonymousAuth != nil && !*api.AnonymousAuth && args.isCleared("anonymous-auth"),
			"apiServer.args.anonymous-auth", opensAnonymous + "remove this, or set " + apiField + "anonymousAuth to true"},
		{args.isCleared("authorization-mode") && args.GetValue("authorization-config") == "",
			"apiServer.args.authorization-mode", "without this flag kube-apiserver uses AlwaysAllow; set authorizationModes, or set authorization-config too"},
		{args.IsRemoved("enable-admission-plugins") && !slices.Contains(args.getItems("disable-admission-plugins"), "NodeRestriction"),
			"apiServer.args.enable-admission-plugins", "removing this flag disables NodeRestriction; to do that, name it in disable-admission-plugins"},
		{controlPlane.ControllerManager.Args.IsRemoved("controllers"),
			"controllerManager.args.controllers", `removing this flag enables csrapproving; to do that, write "*,csrapproving"`},
	} {
		if rule.isViolated {
			l.errorf("controlPlane."+rule.field, "%s", rule.message)
		}
	}
	if args.GetValue("admission-control-config-file") == "" {
		return
	}
	for i, m := range l.cluster.Addons.Manifests {
		for _, f := range m.Files {
			l.checkContent(formatElementPath("addons.manifests", i, len(l.cluster.Addons.Manifests)), f, checkSystemNamespace)
		}
	}
}

// checkSystemNamespace rejects a manifest that would replace the generated kube-system Namespace by one
// without PodSecurityLabel. Syntax errors are left to checkManifest.
func checkSystemNamespace(data []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for document := new(kubernetesObject); decoder.Decode(document) == nil; document = new(kubernetesObject) {
		for _, o := range append(document.Items, *document) {
			if o.Kind == "Namespace" && o.Metadata.Name == "kube-system" && o.Metadata.Labels[PodSecurityLabel] == "" {
				return fmt.Errorf("replaces the Namespace kube-system, whose pods a Pod Security default would then reject; add the label %s: privileged", PodSecurityLabel)
			}
		}
	}
	return nil
}
