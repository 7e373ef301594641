package trialboot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestEtcdRestartTimesOutAndIsNotRepeated(t *testing.T) {
	m, binDirectory := &slots.Machine{Root: host.Root(t.TempDir())}, t.TempDir()
	testutil.WriteFile(t, filepath.Join(binDirectory, "systemctl"), "#!/bin/sh\nexec sleep 600\n", 0o700)
	t.Setenv("PATH", binDirectory+string(os.PathListSeparator)+os.Getenv("PATH"))
	testutil.NoError(t, m.Root.WriteText(pinnedEtcdBinary, "old etcd"))
	original := systemctlTimeout
	t.Cleanup(func() { systemctlTimeout = original })
	systemctlTimeout = 50 * time.Millisecond

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if err := unpinEtcd(ctx, m); err == nil || !strings.Contains(err.Error(), "timeout after 50ms") {
		t.Fatalf("unpinEtcd returned %v, expected a timeout", err)
	}
	if _, err := os.Stat(m.Root.Path(pinnedEtcdBinary)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("stat %s returned %v: the next attempt would interrupt the pending restart", pinnedEtcdBinary, err)
	}
}
