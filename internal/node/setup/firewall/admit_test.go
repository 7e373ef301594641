package firewall

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestAdmitTimesOut(t *testing.T) {
	root := host.Root(t.TempDir())
	t.Setenv("PATH", string(root))
	testutil.NoError(t, root.WriteText(config.NftablesRules, ""))
	testutil.WriteFile(t, filepath.Join(string(root), "nft"), "#!/bin/sh\nexec /bin/sleep 20\n", 0o700)
	defer func(original time.Duration) { updateTimeout = original }(updateTimeout)
	updateTimeout = 100 * time.Millisecond
	if err := Admit(t.Context(), root, netip.MustParseAddr("192.0.2.12")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Admit returned %v, expected a timeout", err)
	}
	if addrs, err := readAdmittedAddresses(root); len(addrs) > 0 || err != nil {
		t.Errorf("the admitted addresses are %v (%v), expected none, so that the next call retries", addrs, err)
	}
}

func TestApplyReportsUnreadableRules(t *testing.T) {
	root := host.Root(t.TempDir())
	t.Setenv("PATH", string(root))
	rules := root.Path(config.NftablesRules)
	testutil.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(rules), 0o755), os.Symlink(rules, rules)))
	if err := Apply(t.Context(), root); err == nil {
		t.Error("Apply succeeded without loading any rules")
	}
}
