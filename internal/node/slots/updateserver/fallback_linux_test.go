package updateserver

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/slottest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func TestRejectedInactiveConfigIsNeverBooted(t *testing.T) {
	for _, configPath := range []string{config.Path, config.IdentitiesDir + "/cp1" + config.Path} {
		ignitionConfig, err := ignition.Render(&machine.Machine{Files: []machine.File{
			{Path: config.IdentitiesDir + "/cp0" + config.Path, Content: []byte("{}"), Mode: 0o644},
			{Path: configPath, Content: []byte(`{"version": 1, "disks": [{"match": {"serial": "S"}, "mount": "/var/data"}]}`), Mode: 0o644},
		}})
		testutil.NoError(t, err)
		f, archive, errRejected := newFixture(t), slottest.NewArchive(t, "2", string(ignitionConfig)), errors.New("rejected")
		f.checkInactiveConfig = func(_ context.Context, m *slots.Machine) error {
			inactive, err := m.ReadInactiveConfig("cp1")
			if err != nil || len(inactive.Disks) != 1 || inactive.Disks[0].Mount != "/var/data" {
				t.Errorf("reading the inactive config returns %+v and %v, expected the disk at /var/data from %s", inactive, err, configPath)
			}
			return errRejected
		}
		for _, operation := range []slotupdate.Operation{slotupdate.OperationWrite, slotupdate.OperationVerify, slotupdate.OperationTrialBoot} {
			if _, err := f.sendRequest(operation, archive, math.MaxInt64); !errors.Is(err, errRejected) {
				t.Errorf("the operation %s returns %v, expected the rejection", operation, err)
			}
		}
		if actual := f.SimulateBoot(); actual != "first" {
			t.Errorf("the machine boots the config %q, expected the first", actual)
		}
	}
}
