package config

import (
	"strings"
	"testing"
)

func TestFormatAcceptsEveryEarlierVersion(t *testing.T) {
	format := Format{Name: "example", Version: 3}
	for version, expected := range map[int]string{-1: "no valid", 0: "no valid", 1: "", 2: "", 3: "", 4: "use a newer kubekiln"} {
		err := format.CheckVersion(version)
		if (err == nil) != (expected == "") || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("CheckVersion(%d) = %v, expected an error with %q", version, err, expected)
		}
	}
}
