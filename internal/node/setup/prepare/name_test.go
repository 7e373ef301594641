package prepare

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cluster"
)

func TestSelectName(t *testing.T) {
	for _, c := range []struct {
		platform                   cluster.Platform
		hostname, stored, expected string
	}{
		{cluster.PlatformMetal, "localhost.localdomain", "", "gpu-525400123421"},
		{cluster.PlatformMetal, "(none)", "", "gpu-525400123421"},
		{cluster.PlatformAWS, "debian", "debian", "gpu-525400123421"},
		{cluster.PlatformMetal, "golden.lan", "golden.lan", "golden-525400123421"},
		{cluster.PlatformMetal, "Rack1-07", "", "rack1-07"},
		{cluster.PlatformAWS, "ip-10-0-0-1.ec2.internal", "ip-10-0-0-1.ec2.internal", "ip-10-0-0-1.ec2.internal"},
		{cluster.PlatformGCP, "vm-1." + strings.Repeat("x", 59), "", "vm-1"},
	} {
		actual := selectName(nameSources{"gpu", c.platform, c.hostname, c.stored, []byte{0x52, 0x54, 0, 0x12, 0x34, 0x21}})
		if actual != c.expected {
			t.Errorf("%+v: got %s, expected %s", c, actual, c.expected)
		}
	}
}

func TestClonesGetUniqueValidNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hostname := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-zA-Z0-9.-]{0,70}`), rapid.SampledFrom(defaultHostnames)).Draw(t, "hostname")
		role := rapid.StringMatching(`[a-z]([a-z0-9-]{0,61}[a-z0-9])?`).Draw(t, "role")
		names := map[string]bool{}
		for last := range byte(2) {
			name := selectName(nameSources{role, cluster.PlatformMetal, hostname, hostname, []byte{2, 0, 0, 0, 0, last}})
			if problems := append(content.IsDNS1123Subdomain(name), content.IsLabelValue(name)...); len(problems) > 0 || names[name] {
				t.Fatalf("name %q is a duplicate or invalid: %v", name, problems)
			}
			names[name] = true
		}
	})
}
