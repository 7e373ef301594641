package cluster

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryPlatformRowIsComplete(t *testing.T) {
	seen := map[Platform]bool{}
	for index, spec := range platforms {
		for problem, found := range map[string]bool{
			"Name is not a lower-case identifier":                     !regexp.MustCompile(`^[a-z][a-z0-9-]*$`).MatchString(string(spec.Name)),
			"Name is a duplicate":                                     seen[spec.Name],
			"UserDataLimit is neither a byte count nor UnlimitedSize": spec.UserDataLimit <= 0,
			"LimitCountsBase64 is set without a limit":                spec.LimitCountsBase64 && !spec.HasSizeLimit(),
			"IgnitionProvider and UserDataPath are both set":          spec.IgnitionProvider != "" && spec.UserDataPath != "",
			"UserDataPath is not absolute":                            spec.UserDataPath != "" && !strings.HasPrefix(spec.UserDataPath, "/"),
			"a generic image has no source of user data":              spec.IgnitionProvider+spec.UserDataPath == "" && !spec.SupportsSeedISO,
		} {
			if found {
				t.Errorf("row %d (%s): %s", index, spec.Name, problem)
			}
		}
		seen[spec.Name] = true
	}
}

func TestParseAcceptsEveryPlatform(t *testing.T) {
	const header = "name: test\nkubernetes: 1.37.2\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]\n"
	for _, expected := range platforms {
		c := mustParse(t, header+"machine: {platform: "+string(expected.Name)+"}")
		if actual := c.Nodes[0].Platform.Spec(); actual != expected {
			t.Errorf("got %+v, expected %+v", actual, expected)
		}
	}
}
