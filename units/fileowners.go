package units

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
)

// assignFileOwners assigns each of the user's private files to the unprivileged account that has to read it.
func (b *machineBuilder) assignFileOwners() {
	controlPlane := b.cluster.ControlPlane
	if b.runsEtcd() {
		b.assignFilesTo(toFileOwner(b.getEtcdAccount()), cluster.Component{Args: controlPlane.Etcd.Args})
	}
	if b.isControlPlane() {
		for _, c := range []cluster.Component{controlPlane.APIServer.Component, controlPlane.ControllerManager, controlPlane.Scheduler.Component} {
			b.assignFilesTo(toFileOwner(controlPlane.User), c)
		}
	}
}

// assignFilesTo sets the owner of the user's private files that component c reads: those in its volumes, those that
// its flags reference, and those that any of these reference transitively, such as a webhook's kubeconfig.
func (b *machineBuilder) assignFilesTo(account machine.Owner, c cluster.Component) {
	unvisited := map[string]bool{}
	for _, f := range b.settings.Files {
		unvisited[f.Path] = true
	}
	var visit func(hostPath, directory string)
	visitReferences := func(text, directory string) {
		for token := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"',:=[]{}", r) }) {
			if !path.IsAbs(token) {
				token = path.Join(directory, token)
			}
			visit(resolveHostPath(c.Volumes, path.Clean(token)), path.Dir(token))
		}
	}
	visit = func(hostPath, directory string) {
		if !unvisited[hostPath] {
			return
		}
		delete(unvisited, hostPath)
		f := b.files[hostPath]
		if f.IsSecret() && f.Owner == (machine.Owner{}) {
			f.Owner = account
			b.addFiles(f)
		}
		visitReferences(string(f.Content), directory)
	}
	for _, name := range sortedKeys(c.Args) {
		visitReferences(c.Args.GetValue(name), "/")
	}
	for _, f := range b.settings.Files {
		if slices.ContainsFunc(c.Volumes, func(v cluster.Volume) bool { return isWithin(f.Path, v.HostPath) }) {
			visit(f.Path, path.Dir(f.Path))
		}
	}
}

// resolveHostPath maps componentPath to the host path, through the innermost volume that contains it.
func resolveHostPath(volumes []cluster.Volume, componentPath string) string {
	var innermost cluster.Volume
	for _, v := range volumes {
		if isWithin(componentPath, v.MountPath) && len(v.MountPath) > len(innermost.MountPath) {
			innermost = v
		}
	}
	return innermost.HostPath + strings.TrimPrefix(componentPath, innermost.MountPath)
}

func isWithin(file, directory string) bool { return strings.HasPrefix(file+"/", directory+"/") }

// getPrivateOwner returns the owner of a file that is private only because its source is. If it replaces a public
// generated file, an unprivileged account may have to read it: the control plane's, or one that is not known.
func (b *machineBuilder) getPrivateOwner(file string) machine.Owner {
	_, isGenerated := b.files[file]
	switch {
	case !isGenerated:
	case b.isControlPlane() && path.Dir(file) == kubernetesDir && file != kubeletConfig:
		return toFileOwner(b.cluster.ControlPlane.User)
	default:
		b.recordError(fmt.Errorf("files: %s replaces a world-readable file, and its source is not world-readable; "+
			"set its mode, such as 0644 or 0600", file))
	}
	return machine.Owner{}
}
