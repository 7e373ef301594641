package units

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// addConfigMetadata must be called last, because its digest covers all other files and units.
func (b *machineBuilder) addConfigMetadata() {
	metadata := slotupdate.ConfigMetadata{Config: b.computeDigest(), Sandbox: b.release.Image("pause")}
	metadata.Labels, metadata.Taints = b.buildNodeLabels(), b.buildNodeTaints()
	if b.runsEtcd() && b.cluster.ControlPlane.Etcd.Install != cluster.InstallPackage {
		metadata.Etcd = b.release.Versions.Etcd
	}
	b.metadata = metadata
	b.addPublicFile(slotupdate.ConfigMetadataPath, b.marshalJSON(metadata))
}

// computeDigest returns the same value whether or not leaf certificates are embedded. The digest is visible to anyone
// who may read Nodes, so it is an HMAC: an unkeyed hash would allow brute-forcing a password in the config.
func (b *machineBuilder) computeDigest() string {
	renewed := map[string]bool{}
	if c := b.nodeConfig.Credentials; c != nil {
		for _, leaf := range c.Leaves {
			renewed[b.getCertPath(leaf.Name)], renewed[b.getKeyPath(leaf.Name)] = true, true
		}
	}
	return computeConfigDigest(b.secrets.CA(pki.ClusterCA).Key, b.assembleMachine(), renewed)
}

// computeConfigDigest authenticates a config, apart from the files at excludedPaths. VerifyWorkerConfig recomputes
// the digests of configs that earlier releases generated, so the encoding must not change.
func computeConfigDigest(key []byte, m *machine.Machine, excludedPaths map[string]bool) string {
	mac := hmac.New(sha256.New, key)
	for _, f := range m.Files {
		if !excludedPaths[f.Path] {
			fmt.Fprintln(mac, f.Path, f.Mode, f.Owner, len(f.Content))
			mac.Write(f.Content)
		}
	}
	for _, u := range m.Units {
		fmt.Fprintln(mac, u.Name, u.Enabled, u.Masked, len(u.Content), u.Content)
	}
	fmt.Fprintf(mac, "%q", m.Users)
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// VerifyWorkerConfig returns the release of a worker's config if that config was generated, at any time, with
// these secrets. The digest covers the worker's token or join key, so only a holder of that credential has such a config.
// Only Name, Role and Registration of the result are authenticated.
func VerifyWorkerConfig(secrets *pki.Secrets, m *machine.Machine) (*slotupdate.Release, error) {
	release, err := readRelease(m)
	if err != nil {
		return nil, err
	}
	digest := computeConfigDigest(secrets.CA(pki.ClusterCA).Key, m, map[string]bool{slotupdate.ConfigMetadataPath: true})
	if !hmac.Equal([]byte(release.Config), []byte(digest)) {
		return nil, errors.New("the config was modified, or was not generated with this cluster's secrets")
	}
	release.Registration, err = readRegistration(m)
	return release, err
}

// readRelease returns the release information in the config of m. It leaves System empty.
func readRelease(m *machine.Machine) (*slotupdate.Release, error) {
	return slotupdate.ReadRelease(func(path string) ([]byte, error) { return readFile(m, path) })
}

// readRegistration returns the labels and taints that a machine's kubelet registers with. It reads the kubelet's unit
// and configuration, because the digest does not cover the config metadata file.
func readRegistration(m *machine.Machine) (slotupdate.Registration, error) {
	var kubeletSettings struct {
		Taints []slotupdate.Taint `json:"registerWithTaints"`
	}
	data, err := readFile(m, kubeletConfig)
	if err == nil {
		err = yaml.Unmarshal(data, &kubeletSettings)
	}
	if err != nil {
		return slotupdate.Registration{}, fmt.Errorf("read %s: %w", kubeletConfig, err)
	}
	unitIndex := slices.IndexFunc(m.Units, func(u machine.Unit) bool { return u.Name == kubeletUnit })
	if unitIndex < 0 {
		return slotupdate.Registration{}, fmt.Errorf("the config has no unit %s", kubeletUnit)
	}
	registration := slotupdate.Registration{Labels: map[string]string{}, Taints: kubeletSettings.Taints}
	nodeLabelsFlag := regexp.MustCompile(`--node-labels=([^\s"]*)`)
	for _, match := range nodeLabelsFlag.FindAllStringSubmatch(m.Units[unitIndex].Content, -1) {
		maps.Copy(registration.Labels, parseLabels(match[1]))
	}
	return registration, nil
}

func readFile(m *machine.Machine, path string) ([]byte, error) {
	if index := slices.IndexFunc(m.Files, func(f machine.File) bool { return f.Path == path }); index >= 0 {
		return m.Files[index].Content, nil
	}
	return nil, fs.ErrNotExist
}
