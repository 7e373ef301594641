package release

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
	"github.com/kubekiln/kubekiln/internal/lib/imageref"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func mustResolve(t *testing.T, dir, settings string, pins Pins) *Set {
	t.Helper()
	c, err := cluster.Parse(filepath.Join(dir, "cluster.yaml"),
		[]byte("name: a\nkubernetes: 1.37.2\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]\n"+settings))
	testutil.NoError(t, err)
	r, err := Resolve(c, pins)
	testutil.NoError(t, err)
	return r
}

func assertErrorContains(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, expected an error with %q", err, part)
		}
	}
}

func TestEveryReleaseAndComponentResolves(t *testing.T) {
	for _, v := range cluster.Releases {
		r, err := Resolve(&cluster.Cluster{Kubernetes: v}, Pins{})
		testutil.NoError(t, err)
		if _, err := r.Downloads("arm64", ImageBinaries...); err != nil {
			t.Error(err)
		}
		for _, component := range cluster.ImageComponents {
			if !imageref.HasRegistry(r.Image(component)) {
				t.Errorf("%s: the image of %s is %q", v, component, r.Image(component))
			}
		}
	}
}

func TestUpstreamDownloads(t *testing.T) {
	actual, err := mustResolve(t, ".", "", Pins{}).Downloads("arm64", "kubelet", "ptp", "etcd", "portmap")
	const (
		cni  = "https://github.com/containernetworking/plugins/releases/download/v1.10.0/cni-plugins-linux-arm64-v1.10.0.tgz"
		etcd = "https://github.com/etcd-io/etcd/releases/download/v3.7.4/"
	)
	expected := []machine.Download{{
		Name: "kubernetes/v1.37.2/bin/linux/arm64/kubelet", URL: "https://dl.k8s.io/release/v1.37.2/bin/linux/arm64/kubelet",
		ChecksumURL: "https://dl.k8s.io/release/v1.37.2/bin/linux/arm64/kubelet.sha256",
		Binaries:    []machine.Binary{{Path: "/opt/bin/kubelet"}},
	}, {
		Name: "plugins/v1.10.0/cni-plugins-linux-arm64-v1.10.0.tgz", URL: cni, ChecksumURL: cni + ".sha256",
		Binaries: []machine.Binary{{Member: "ptp", Path: "/opt/cni/bin/ptp"}, {Member: "portmap", Path: "/opt/cni/bin/portmap"}},
	}, {
		Name: "etcd/v3.7.4/etcd-v3.7.4-linux-arm64.tar.gz", URL: etcd + "etcd-v3.7.4-linux-arm64.tar.gz", ChecksumURL: etcd + "SHA256SUMS",
		Binaries: []machine.Binary{{Member: "etcd-v3.7.4-linux-arm64/etcd", Path: "/opt/bin/etcd"}},
	}}
	if err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %+v, %v\nexpected %+v", actual, err, expected)
	}
}

func TestPinsAndMirror(t *testing.T) {
	_, err := mustResolve(t, ".", "", Pins{}).Downloads("amd64", "cri-dockerd")
	assertErrorContains(t, err, "no published checksum", "kubekiln lock")

	const url = "https://github.com/Mirantis/cri-dockerd/releases/download/v0.4.9/cri-dockerd-0.4.9.amd64.tgz"
	r := mustResolve(t, ".", "artifacts: {mirror: 'https://example.com/k8s/'}", Pins{Downloads: map[string]string{url: "pinned"}})
	actual, err := r.Downloads("amd64", "cri-dockerd")
	if err != nil || actual[0].SHA256 != "pinned" || actual[0].Origin != url ||
		actual[0].URL != "https://example.com/k8s/cri-dockerd/v0.4.9/cri-dockerd-0.4.9.amd64.tgz" {
		t.Errorf("got %+v, %v", actual, err)
	}
	if d := r.ResolveManifest("calico"); d.URL != manifests["calico"].URL {
		t.Errorf("an unpinned manifest has URL %s, expected the upstream URL", d.URL)
	}
	if d := r.ResolveManifest(url); !strings.HasPrefix(d.URL, "https://example.com/k8s/manifests/") || d.Origin != url {
		t.Errorf("a pinned manifest is %+v", d)
	}
}

func TestArtifactsDirectory(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, "bin/kubelet"), buildFakeELF("amd64", "", ""), 0o755)
	testutil.WriteFile(t, filepath.Join(dir, "bin/kube-proxy"), buildFakeELF("amd64", "", ""), 0o755)
	testutil.WriteFile(t, filepath.Join(dir, "bin/arm64/kubelet"), buildFakeELF("arm64", "", ""), 0o755)
	testutil.WriteFile(t, filepath.Join(dir, "bin/runc/v1.5.2/runc.arm64"), "abc", 0o755)
	r := mustResolve(t, dir, "artifacts: {directory: bin}", Pins{})

	actual, err := r.Downloads("arm64", "kubelet", "runc", "etcd")
	testutil.NoError(t, err)
	file, _ := r.FindLocalFile(actual[0])
	if sum, _ := filehash.SHA256(file); actual[0].Name != "arm64/kubelet" || actual[0].URL != "" || actual[0].SHA256 != sum || sum == "" {
		t.Errorf("the download of an unpacked binary is %+v, at %q", actual[0], file)
	}
	if actual[1].SHA256 != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" || actual[1].ChecksumURL != "" {
		t.Errorf("a mirrored download is %+v", actual[1])
	}
	if _, local := r.FindLocalFile(actual[2]); local || actual[2].ChecksumURL == "" {
		t.Errorf("the download of a binary missing from the directory is %+v", actual[2])
	}
	_, err = r.Downloads("arm64", "kube-proxy")
	assertErrorContains(t, err, "is for amd64, and the machine is arm64", "arm64/kube-proxy")
}

func TestImages(t *testing.T) {
	pins := Pins{Images: map[string]string{"registry.k8s.io/kube-scheduler:v1.37.2": "sha256:00"}}
	for _, test := range []struct{ settings, component, expected string }{
		{"", "coredns", "registry.k8s.io/coredns/coredns:v1.14.7"},
		{"", "kube-scheduler", "registry.k8s.io/kube-scheduler:v1.37.2@sha256:00"},
		{"images: {repository: 'r.example.com:5000/k8s'}", "coredns", "r.example.com:5000/k8s/coredns:v1.14.7"},
		{"images: {repository: r.example.com, names: {pause: 'custom/pause:9'}}", "pause", "r.example.com/custom/pause:9"},
		{"images: {repository: r.example.com, names: {pause: 'localhost:5000/p'}}", "pause", "localhost:5000/p:3.10.2"},
		{"images: {names: {coredns: 'coredns:v1.14.6'}}", "coredns", "registry.k8s.io/coredns/coredns:v1.14.6"},
		{"addons: {ingress: {controller: nginx}}", "ingress", "registry.k8s.io/ingress-nginx/controller:v1.15.1"},
	} {
		if actual := mustResolve(t, ".", test.settings, pins).Image(test.component); actual != test.expected {
			t.Errorf("%s: got %s, expected %s", test.settings, actual, test.expected)
		}
	}
}
