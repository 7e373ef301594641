// Package imagetest provides a small, unbootable base as a test fixture, and validates images with the reference tools.
package imagetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// NewBase returns a base for amd64 and Kubernetes 1.37.2 with every member. Each member repeats its name as content.
func NewBase(t testing.TB) *images.Base {
	t.Helper()
	members := map[string][]byte{}
	for _, name := range []string{slot.FileKernel, slot.FileInitrd, slot.FileDebian, slot.FileKubernetes,
		slot.FileDiskMBR, slot.FileDiskCore, slot.FileISOMBR, slot.FileISOCore, slot.FileIPXEBIOS, slot.FileIPXEEFI} {
		members[name] = bytes.Repeat([]byte(name+"."), 1001)
	}
	for _, name := range []string{slot.FileESP512, slot.FileESP4096, slot.FileESPISO} {
		members[name] = make([]byte, 8192)
		copy(members[name][4096:], "# GRUB Environment Block\nactive=a\n")
	}
	base := &images.Base{Manifest: &slot.Manifest{
		Version: slot.FormatVersion, Arch: "amd64", Kubernetes: "1.37.2", SHA256: map[string]string{},
		Components: []slot.Component{
			{Kind: slot.KindDebian, Name: "systemd", Version: "257"},
			{Kind: slot.KindDebian, Name: "libstdc++6", Version: "1:14"},
		},
	}}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		base.Archive = base.Archive.With(name, extent.FromBytes(members[name]))
		base.Manifest.SHA256[name] = fmt.Sprintf("%x", sha256.Sum256(members[name]))
	}
	base.Archive = base.Archive.With(slot.FileManifest, extent.FromBytes(testutil.Must(json.Marshal(base.Manifest))))
	return base
}

// NewImage returns an image of the base that NewBase returns.
func NewImage(t testing.TB, spec slot.Spec, config []byte) *images.Image {
	return &images.Image{System: images.NewSystem(NewBase(t), extent.FromBytes([]byte("helper")), nil), Spec: spec, Config: config}
}
