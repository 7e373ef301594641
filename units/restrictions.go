package units

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
)

// configFields contains the fields of a YAML mapping, so that unedited fields pass through unparsed.
type configFields map[string]json.RawMessage

func (c configFields) hasField(name string) bool { return c[name] != nil && string(c[name]) != "null" }

// restoreRestrictions adds kubekiln's default restrictions to user-provided configuration files, which replace
// generated ones and would otherwise use the component's permissive defaults.
func (b *machineBuilder) restoreRestrictions() {
	b.restrictAnonymousRequests()
	b.enforceSecretEncryption()
	b.normalizeUserTokenFile()
	b.disableSchedulerProfiling()
}

// findConfigFile returns the file that a component's flag references. defaultPath is the flag's generated value.
func (b *machineBuilder) findConfigFile(c cluster.Component, flag, defaultPath string) (machine.File, bool) {
	configuredPath := defaultPath
	if _, isOverridden := c.Args[flag]; isOverridden {
		configuredPath = c.Args.GetValue(flag)
	}
	f, found := b.files[resolveHostPath(c.Volumes, path.Clean(configuredPath))]
	return f, found
}

// findUserConfigFile is findConfigFile for the API server, restricted to the user's files.
func (b *machineBuilder) findUserConfigFile(flag, defaultPath string) (machine.File, bool) {
	f, found := b.findConfigFile(b.cluster.ControlPlane.APIServer.Component, flag, defaultPath)
	return f, found && slices.ContainsFunc(b.settings.Files, func(userFile cluster.MachineFile) bool { return userFile.Path == f.Path })
}

// editConfigFile replaces a YAML file if edit reports a change. Errors are reported at the cluster file's field.
func (b *machineBuilder) editConfigFile(field string, f machine.File, edit func(configFields) (isChanged bool, err error)) {
	var fields configFields
	// The parser's error is discarded, because it may quote a key or password.
	if yaml.Unmarshal(f.Content, &fields) != nil || fields == nil {
		b.recordError(b.cluster.Problemf(field, "%s is not a YAML mapping; correct its syntax", f.Path))
		return
	}
	if isChanged, err := edit(fields); err != nil {
		b.recordError(b.cluster.Problemf(field, "%s: %v", f.Path, err))
	} else if isChanged {
		f.Content = b.marshalYAML(fields)
		b.addFiles(f)
	}
}

const apiServerArgsField = "controlPlane.apiServer.args."

func (b *machineBuilder) restrictAnonymousRequests() {
	const flag = "authentication-config"
	api := b.cluster.ControlPlane.APIServer
	if api.AnonymousAuth != nil && api.Args.GetValue(flag) == "" {
		return
	}
	f, found := b.findUserConfigFile(flag, authenticationConfigPath)
	if name := api.Args.GetValue(flag); !found {
		if api.AnonymousAuth == nil && name != "" && name != authenticationConfigPath {
			b.recordError(b.cluster.Problemf(apiServerArgsField+flag, "%s is not in the files of this control plane, so anonymous requests cannot be "+
				"limited to the health endpoints; add it to files, or set controlPlane.apiServer.anonymousAuth", name))
		}
		return
	}
	b.editConfigFile(apiServerArgsField+flag, f, func(fields configFields) (bool, error) {
		_, isFlagOverridden := api.Args["anonymous-auth"]
		switch hasSection := fields.hasField("anonymous"); {
		case hasSection && api.AnonymousAuth != nil && !isFlagOverridden:
			return false, errors.New("kube-apiserver rejects an anonymous section beside controlPlane.apiServer.anonymousAuth; remove one of them")
		case hasSection || api.AnonymousAuth != nil:
			return false, nil
		}
		fields["anonymous"] = b.marshalJSON(healthEndpointsOnly)
		return true, nil
	})
}

// enforceSecretEncryption adds the generated entry for Secrets to a user's configuration that has none. If it has
// one, the generated key becomes its last provider, which only decrypts: stored Secrets stay readable.
func (b *machineBuilder) enforceSecretEncryption() {
	const flag = "encryption-provider-config"
	f, found := b.findUserConfigFile(flag, encryptionConfigPath)
	if !found {
		return
	}
	f.Mode, f.Owner = privateMode, toFileOwner(b.cluster.ControlPlane.User)
	b.editConfigFile(apiServerArgsField+flag, f, func(fields configFields) (bool, error) {
		var entries []encryptionEntry
		if json.Unmarshal(fields["resources"], &entries) != nil {
			return false, errors.New("resources must be a list of entries with resources and providers")
		}
		generated := b.newEncryptionEntry()
		if i := slices.IndexFunc(entries, encryptionEntry.coversSecrets); i >= 0 {
			entries[i].Providers = append(entries[i].Providers, generated.Providers[0])
		} else {
			entries = append(entries, generated)
		}
		fields["resources"] = b.marshalJSON(entries)
		return true, nil
	})
}

func (b *machineBuilder) normalizeUserTokenFile() {
	const flag = "token-auth-file"
	f, found := b.findUserConfigFile(flag, kubernetesDir+"/tokens.csv")
	if !found {
		return
	}
	content, err := cluster.NormalizeTokenFile(f.Content)
	if err != nil {
		b.recordError(b.cluster.Problemf(apiServerArgsField+flag, "%s %v", f.Path, err))
	}
	b.addControlPlaneSecret(f.Path, content)
}

// disableSchedulerProfiling is needed because kube-scheduler ignores --profiling when it has --config.
func (b *machineBuilder) disableSchedulerProfiling() {
	scheduler := b.cluster.ControlPlane.Scheduler.Component
	f, found := b.findConfigFile(scheduler, "config", kubernetesDir+"/scheduler.yaml")
	if !found || scheduler.Args.IsRemoved("profiling") {
		return
	}
	b.editConfigFile("controlPlane.scheduler.config", f, func(fields configFields) (bool, error) {
		if fields.hasField("enableProfiling") {
			return false, nil
		}
		isEnabled, err := strconv.ParseBool(cmp.Or(scheduler.Args.GetValue("profiling"), "false"))
		fields["enableProfiling"] = b.marshalJSON(isEnabled)
		return true, err
	})
}
