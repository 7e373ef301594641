package inspect

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

func FuzzUserData(f *testing.F) {
	m := &machine.Machine{
		Files: []machine.File{
			{Path: "/etc/ca.crt", Content: []byte("-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n"), Mode: 0o644},
			{Path: "/etc/key", Content: []byte("key"), Mode: 0o600},
			{Path: config.Path, Content: []byte(`{"name":"a","downloads":[{"name":"b"}]}`), Mode: 0o644},
		},
		Units: []machine.Unit{{Name: "a.service", Content: "[Service]\nExecStart=/bin/true\n", Enabled: true}},
	}
	config, errConfig := ignition.Render(m)
	seed, errSeed := cloudinit.Render(m)
	if errConfig != nil || errSeed != nil {
		f.Fatal(errConfig, errSeed)
	}
	f.Add(config)
	f.Add(seed.UserData)
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Report
		if r.readUserData(data) != nil {
			return
		}
		if _, err := json.Marshal(r); err != nil {
			t.Fatal(err)
		}
		for _, file := range r.Files {
			if text, _ := r.GetContent(file.Path); file.Secret && strings.Contains(text, "key") {
				t.Errorf("GetContent returned the content of the secret file %s", file.Path)
			}
		}
	})
}
