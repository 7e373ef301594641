package rollout

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const gitTimeout = 5 * time.Minute

func TestSnapshotIsOutsideTheOutputAndIgnoredByGit(t *testing.T) {
	c := &cluster.Cluster{Name: "test", Dir: t.TempDir()}
	path, err := prepareSnapshotPath(c, "", time.Now())
	testutil.NoError(t, err)
	testutil.NoError(t, os.WriteFile(path, []byte("snapshot"), 0o600))
	testutil.NoError(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
	if _, err := os.Stat(path); err != nil {
		t.Errorf("deleting the output directory deleted the snapshot: %v", err)
	}
	testutil.Must(command.Run(t.Context(), gitTimeout, []string{"git", "init", "--quiet", c.Dir}))
	testutil.NoError(t, os.WriteFile(filepath.Join(c.Dir, "cluster.yaml"), nil, 0o600))
	untracked, err := command.Run(t.Context(), gitTimeout, []string{"git", "-C", c.Dir, "ls-files", "--others", "--exclude-standard"})
	if err != nil || strings.TrimSpace(untracked) != "cluster.yaml" {
		t.Errorf("git would add %q (%v), expected only cluster.yaml", untracked, err)
	}
}
