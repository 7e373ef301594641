package host

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func TestUpdateResolvConfSelectsUpstreamServers(t *testing.T) {
	const stub, upstream = "nameserver 127.0.0.53\noptions edns0", "search example.com\nnameserver 192.0.2.1"
	for name, c := range map[string]struct {
		files    map[string]string
		expected string
	}{
		"plain":          {map[string]string{resolverFiles[0]: upstream, resolverFiles[1]: "nameserver 192.0.2.2"}, upstream},
		"resolved":       {map[string]string{resolverFiles[0]: stub, resolverFiles[1]: upstream}, upstream},
		"NetworkManager": {map[string]string{resolverFiles[0]: "nameserver ::1\nnameserver 192.0.2.1", resolverFiles[2]: upstream}, upstream},
		"no server":      {map[string]string{resolverFiles[0]: stub, resolverFiles[1]: "# No DNS servers known.\nsearch ."}, noUpstreamResolvConf},
		"no file":        {nil, noUpstreamResolvConf},
	} {
		root := Root(t.TempDir())
		writeFiles(t, root, c.files)
		err := root.UpdateResolvConf()
		if actual, _ := root.Read(config.ResolvConf); err != nil || actual != c.expected {
			t.Errorf("%s: got %q, %v; expected %q", name, actual, err, c.expected)
		}
	}
}
