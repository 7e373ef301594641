package units

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// TestGolden shows the effect of any change on the default machines as a readable diff.
func TestGolden(t *testing.T) {
	g := newTestGenerator(t, oneNode)
	for file, name := range map[string]string{"control-plane.txt": "cp1", "worker.txt": "worker"} {
		m := generateMachine(t, g, name)
		var actual []byte
		for _, u := range m.Units {
			actual = fmt.Appendf(actual, "-- unit %s enabled=%v --\n%s", u.Name, u.Enabled, u.Content)
		}
		for _, f := range m.Files {
			actual = fmt.Appendf(actual, "-- %s %04o %d:%d --\n", f.Path, f.Mode, f.Owner.UID, f.Owner.GID)
			// Keys and certificates, and therefore the digest in the config metadata, differ in each run.
			if !f.IsSecret() && f.Path != slotupdate.ConfigMetadataPath && !bytes.HasPrefix(f.Content, []byte("-----BEGIN")) {
				actual = append(actual, f.Content...)
			}
		}
		path := filepath.Join("testdata", file)
		if *update {
			testutil.WriteFile(t, path, actual, 0o644)
		}
		if d := diff.Diff(path, testutil.Must(os.ReadFile(path)), "generated", actual); d != nil {
			t.Errorf("%s\nIf this is intended, run: go test ./units -update", d)
		}
	}
}
