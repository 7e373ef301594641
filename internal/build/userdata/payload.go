package userdata

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/lib/gzip"
)

// Payload is user data in the encoding that a platform accepts.
type Payload struct {
	Data []byte
	// Size is the byte count that the platform compares with Limit. A Limit of 0 means unlimited.
	Size, Limit int
	// Upload is set when Data only points to the config.
	Upload *Upload
}

// Upload is a full config that the user must upload to configURL.
type Upload struct {
	// Name contains a prefix of the content's hash, so that an upload never overwrites the config that an older pointer
	// references.
	Name string
	Data []byte
}

// TooLargeError reports user data that the platform would reject.
type TooLargeError struct {
	Platform    cluster.Platform
	Format      string
	Size, Limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the %s user data takes %d bytes when compressed, and %s allows %d; "+
		"set configURL to a directory that you upload to, such as https://configs.example.com/prod, "+
		"and user data becomes a small pointer, pinned by hash", e.Format, e.Size, e.Platform, e.Limit)
}

// UsesIgnition reports whether an OS reads Ignition configs. Any other runs cloud-init.
func UsesIgnition(os cluster.OS) bool {
	return os == cluster.OSKiln || os == cluster.OSFlatcar || os == cluster.OSFedoraCoreOS
}

// BuildIgnitionPayload encodes a full Ignition config for the machine's platform. name is the node or role name.
func BuildIgnitionPayload(settings *cluster.Machine, name string, config []byte) (Payload, error) {
	return format{name: "Ignition", suffix: ".ign", wrap: ignition.Wrap, pointer: ignition.RenderPointer}.buildPayload(settings, name, config)
}

// BuildCloudInitPayload encodes full cloud-init user data for the machine's platform. hostname is empty for a role.
func BuildCloudInitPayload(settings *cluster.Machine, name, hostname string, userData []byte) (Payload, error) {
	wrap := func(gzipped []byte) ([]byte, error) {
		if settings.Platform.Spec().AcceptsBinary {
			return gzipped, nil
		}
		return cloudinit.Wrap(gzipped), nil
	}
	pointer := func(target string, userData []byte) ([]byte, error) {
		if u, err := url.Parse(target); err != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, ErrNeedsHTTP
		}
		return cloudinit.RenderPointer(target, hostname, userData)
	}
	return format{name: "cloud-init", suffix: ".yaml", wrap: wrap, pointer: pointer}.buildPayload(settings, name, userData)
}

// ErrNeedsHTTP reports a configURL that only Ignition can read.
var ErrNeedsHTTP = errors.New("cloud-init cannot sign requests to a bucket: set configURL to an https URL")

type format struct {
	name, suffix string
	wrap         func(gzipped []byte) ([]byte, error)
	pointer      func(url string, config []byte) ([]byte, error)
}

// buildPayload compresses config only if it exceeds the platform's limit, since uncompressed user data is readable.
func (f format) buildPayload(settings *cluster.Machine, name string, config []byte) (p Payload, err error) {
	platform := settings.Platform.Spec()
	switch {
	case settings.ConfigURL != "":
		sum := sha256.Sum256(config)
		p.Upload = &Upload{Name: fmt.Sprintf("%s-%x%s", name, sum[:16], f.suffix), Data: config}
		var target string
		if target, err = url.JoinPath(settings.ConfigURL, p.Upload.Name); err == nil {
			p.Data, err = f.pointer(target, config)
		}
	case isWithinLimit(platform, config):
		p.Data = config
	default:
		p.Data, err = f.wrap(gzip.Compress(config))
	}
	if err != nil {
		return Payload{}, err
	}
	p.Size = getCountedSize(platform, p.Data)
	if platform.HasSizeLimit() {
		p.Limit = platform.UserDataLimit
	}
	if !isWithinLimit(platform, p.Data) {
		return Payload{}, &TooLargeError{Platform: settings.Platform, Format: f.name, Size: p.Size, Limit: p.Limit}
	}
	return p, nil
}
