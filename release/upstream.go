package release

import (
	"fmt"
	"path"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// getUpstreamDownload returns the upstream download of a binary, without a hash.
func (v Versions) getUpstreamDownload(id binaryID) (machine.Download, error) {
	switch id.name {
	case "kubelet", "kubectl", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler":
		directory := "v" + v.Kubernetes + "/bin/linux/" + id.arch
		url := "https://dl.k8s.io/release/" + directory + "/" + id.name
		return machine.Download{
			Name: path.Join("kubernetes", directory, id.name), URL: url, ChecksumURL: url + ".sha256",
			Binaries: []machine.Binary{{Path: path.Join(config.BinDir, id.name)}},
		}, nil
	case "etcd", "etcdctl", "etcdutl":
		directory := "etcd-v" + v.Etcd + "-linux-" + id.arch
		return newGitHubDownload("etcd-io/etcd", v.Etcd, directory+".tar.gz", "SHA256SUMS", newArchiveMember(directory, config.BinDir, id)), nil
	case "containerd", "containerd-shim-runc-v2", "ctr":
		// The other archive requires glibc 2.35, which RHEL 9 does not provide.
		file := "containerd-static-" + v.Containerd + "-linux-" + id.arch + ".tar.gz"
		return newGitHubDownload("containerd/containerd", v.Containerd, file, file+".sha256sum", newArchiveMember("bin", config.BinDir, id)), nil
	case "runc":
		return newGitHubDownload("opencontainers/runc", runcVersion, "runc."+id.arch, "runc.sha256sum",
			machine.Binary{Path: path.Join(config.BinDir, id.name)}), nil
	case "ptp", "bridge", "loopback", "host-local", "portmap":
		file := "cni-plugins-linux-" + id.arch + "-v" + cniVersion + ".tgz"
		return newGitHubDownload("containernetworking/plugins", cniVersion, file, file+".sha256", newArchiveMember(".", config.CNIBinDir, id)), nil
	case "cri-dockerd":
		// This project publishes no checksum file.
		file := "cri-dockerd-" + criDockerdVersion + "." + id.arch + ".tgz"
		return newGitHubDownload("Mirantis/cri-dockerd", criDockerdVersion, file, "", newArchiveMember("cri-dockerd", config.BinDir, id)), nil
	}
	return machine.Download{}, fmt.Errorf("no release provides a binary named %q", id.name)
}

// newGitHubDownload describes an asset of a GitHub release, and the asset that contains its checksum.
func newGitHubDownload(repository, version, file, checksums string, binary machine.Binary) machine.Download {
	base := "https://github.com/" + repository + "/releases/download/v" + version + "/"
	d := machine.Download{
		Name:     path.Join(path.Base(repository), "v"+version, file),
		URL:      base + file,
		Binaries: []machine.Binary{binary},
	}
	if checksums != "" {
		d.ChecksumURL = base + checksums
	}
	return d
}

func newArchiveMember(archiveDir, nodeDir string, id binaryID) machine.Binary {
	return machine.Binary{Member: path.Join(archiveDir, id.name), Path: path.Join(nodeDir, id.name)}
}
