package initrd

import (
	"encoding/json"
	"fmt"
)

// restoreSpecVersion resets the spec version of a generated config. Matchbox overwrites it with the newest version that it
// supports, which the image's Ignition would reject although nothing else has changed.
func restoreSpecVersion(config []byte) ([]byte, error) {
	var sections, meta map[string]json.RawMessage
	err := json.Unmarshal(config, &sections)
	if err == nil {
		err = json.Unmarshal(sections["ignition"], &meta)
	}
	if err != nil || meta["version"] == nil {
		return nil, fmt.Errorf("the %d bytes that the boot loader fetched are not an Ignition config", len(config))
	}
	meta["version"] = json.RawMessage(`"3.3.0"`)
	if sections["ignition"], err = json.Marshal(meta); err != nil {
		return nil, err
	}
	return json.Marshal(sections)
}
