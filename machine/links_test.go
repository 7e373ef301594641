package machine

import (
	"slices"
	"strings"
	"testing"
)

func TestLinks(t *testing.T) {
	for name, test := range map[string]struct {
		units    []Unit
		expected []string
	}{
		"disabled":     {[]Unit{{Name: "a.service", Content: "[Install]\nWantedBy=x.target\n"}}, nil},
		"no [Install]": {[]Unit{{Name: "a.service", Content: "[Service]\n", Enabled: true}}, []string{"multi-user.target.wants/a.service a.service"}},
		"vendor unit": {
			[]Unit{{Name: "getty@tty2.service", Enabled: true}},
			[]string{"multi-user.target.wants/getty@tty2.service /usr/lib/systemd/system/getty@.service"},
		},
		"every key": {
			[]Unit{
				{Name: "a.service", Enabled: true, Content: "# see [Install]\n[Install]\nWantedBy=old.target\nWantedBy=\n" +
					"WantedBy=x.target \\\n y.target\nRequiredBy=z.service\nAlias=b.service\nAlso=a.socket\n[Service]\nAlias=no\n"},
				{Name: "a.socket", Content: "[Install]\nWantedBy=sockets.target\nAlso=a.service\n"},
			},
			[]string{
				"b.service a.service", "sockets.target.wants/a.socket a.socket", "x.target.wants/a.service a.service",
				"y.target.wants/a.service a.service", "z.service.requires/a.service a.service",
			},
		},
		"a template and an instance": {
			[]Unit{
				{Name: "t@.service", Enabled: true, Content: "[Install]\nWantedBy=x.target\nDefaultInstance=one\n"},
				{Name: "t@two.service", Enabled: true},
			},
			[]string{"x.target.wants/t@one.service t@.service", "x.target.wants/t@two.service t@.service"},
		},
	} {
		links, err := (&Machine{Units: test.units}).Links()
		var actual []string
		for _, l := range links {
			actual = append(actual, strings.ReplaceAll(l.Path+" "+l.Target, UnitDir+"/", ""))
		}
		if err != nil || !slices.Equal(actual, test.expected) {
			t.Errorf("%s: got %q, %v; expected %q", name, actual, err, test.expected)
		}
	}
}
