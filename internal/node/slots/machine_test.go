package slots_test

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/slottest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestStatusReportsRecordsOfBothSlots(t *testing.T) {
	m := slottest.New(t)
	if status := m.MustGetStatus(); status.Running.Config != "first" || status.Inactive != nil || status.OnTrial {
		t.Fatalf("got %+v, expected the first config, committed, and no inactive slot", status)
	}
	testutil.NoError(t, m.WriteRecord(m.Booted.Slot, &slotupdate.Slot{Rollout: 2}))
	testutil.NoError(t, m.WriteRecord(m.Booted.Slot.Other(), &slotupdate.Slot{Rollout: 1}))
	m.SimulateBoot()
	if status := m.MustGetStatus(); status.Running.Rollout != 2 || status.Inactive == nil || status.Inactive.Rollout != 1 {
		t.Errorf("got %+v, expected rollout 2 in the running slot and rollout 1 in the inactive slot", status)
	}
}
