package ignition

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"

	"github.com/clarketm/json"
	"github.com/coreos/ignition/v2/config/v3_3/types"
	"github.com/coreos/ignition/v2/config/validate"
)

// Wrap returns a config that embeds the gzipped config. Ignition decompresses user data on only a few platforms, but
// it decompresses a replacement config on all of them.
func Wrap(gzipped []byte) ([]byte, error) {
	return renderReplacement(types.Resource{
		Source:      new("data:;base64," + base64.StdEncoding.EncodeToString(gzipped)),
		Compression: new("gzip"),
	})
}

// RenderPointer returns a config that instructs Ignition to download config from url and to verify its hash.
func RenderPointer(url string, config []byte) ([]byte, error) {
	return renderReplacement(types.Resource{
		Source:       &url,
		Verification: types.Verification{Hash: new(fmt.Sprintf("sha512-%x", sha512.Sum512(config)))},
	})
}

func renderReplacement(r types.Resource) ([]byte, error) {
	var c types.Config
	c.Ignition.Version = types.MaxVersion.String()
	c.Ignition.Config.Replace = r
	if report := validate.ValidateWithContext(c, nil); report.IsFatal() {
		return nil, fmt.Errorf("generate the Ignition config: %s", report)
	}
	return json.Marshal(c)
}
