package project

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/build/userdata"
	"github.com/kubekiln/kubekiln/machine"
)

// The names of a target's files.
const (
	IgnitionFile      = "config.ign"
	UserDataFile      = "user-data"
	MetaDataFile      = "meta-data"
	NetworkConfigFile = "network-config"
)

// Payload is the user data of one target, in the encoding that its platform requires.
type Payload struct {
	// Machine is the machine description that the files were rendered from.
	Machine *machine.Machine
	// Files is the content of the target's directory, by name.
	Files map[string][]byte
	// Uploads contains the configs that Files only reference, by their name under configURL.
	Uploads map[string][]byte
	// Sizes has an entry for IgnitionFile and one for UserDataFile.
	Sizes []Size
	// Source is a digest of the files and of the other inputs of the target's images.
	Source string
}

// Size is a file's size and its platform's limit, in bytes. Limit is 0 if the platform has none.
type Size struct {
	File         string
	Bytes, Limit int
	// OmitReason is the reason why the platform rejects the file, if it does. Such a file is optional and is omitted.
	OmitReason error
}

// NativeFile returns the name of the file that the target's OS reads.
func (t Target) NativeFile() string {
	if userdata.UsesIgnition(t.Settings.OS) {
		return IgnitionFile
	}
	return UserDataFile
}

// BuildPayload returns the files that build writes for a target. Leaf certificates are embedded if the size limit allows.
func (p *Project) BuildPayload(t Target) (*Payload, error) {
	payload, err := p.renderPayload(t, true)
	if err == nil && t.Node != nil && payload.isTooLarge() {
		payload, err = p.renderPayload(t, false)
	}
	if err != nil {
		return nil, err
	}
	if err := userdata.CheckDelivery(t.Settings, payload.Machine.Downloads); err != nil {
		return nil, p.Cluster.Problemf("artifacts.mirror", "%v", err)
	}
	// The control-plane and etcd roles' user data is optional, because each member also has per-node user data.
	isRequired := t.Node != nil || cluster.IsWorkerRole(t.Role)
	for _, size := range payload.Sizes {
		if isRequired && size.File == t.NativeFile() && size.OmitReason != nil {
			return nil, p.Cluster.Problemf(t.Field, "%s: %v", t.Dir(), size.OmitReason)
		}
	}
	source := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(payload.Files)) {
		source.Write(payload.Files[name])
	}
	c := p.Cluster
	err = json.NewEncoder(source).Encode([]any{c.Base, c.Images.Preload, t.Settings.Install, t.Settings.Ephemeral})
	payload.Source = hex.EncodeToString(source.Sum(nil))
	return payload, err
}

func (p *Project) renderPayload(t Target, embedLeaves bool) (*Payload, error) {
	m, err := p.generateMachine(t, embedLeaves)
	if err != nil {
		return nil, err
	}
	config, err := ignition.Render(m)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Dir(), err)
	}
	seed, err := cloudinit.Render(m)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Dir(), err)
	}
	payload := &Payload{Machine: m, Files: map[string][]byte{MetaDataFile: seed.MetaData}, Uploads: map[string][]byte{}}
	if seed.NetworkConfig != nil {
		payload.Files[NetworkConfigFile] = seed.NetworkConfig
	}
	encoded, err := userdata.BuildIgnitionPayload(t.Settings, t.Name, config)
	payload.addFile(IgnitionFile, encoded, err)
	encoded, err = userdata.BuildCloudInitPayload(t.Settings, t.Name, m.Hostname, seed.UserData)
	payload.addFile(UserDataFile, encoded, err)
	return payload, nil
}

func (p *Payload) addFile(file string, encoded userdata.Payload, encodeErr error) {
	p.Sizes = append(p.Sizes, Size{file, encoded.Size, encoded.Limit, encodeErr})
	if encodeErr == nil {
		p.Files[file] = encoded.Data
	}
	if encoded.Upload != nil {
		p.Uploads[encoded.Upload.Name] = encoded.Upload.Data
	}
}

func (p *Payload) isTooLarge() bool {
	var tooLarge *userdata.TooLargeError
	return errors.As(p.Sizes[0].OmitReason, &tooLarge) || errors.As(p.Sizes[1].OmitReason, &tooLarge)
}
