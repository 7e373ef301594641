package updateserver

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/node/slots/trialboot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/slottest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// fixture is a simulated machine and its server's config check.
type fixture struct {
	*slottest.Machine
	t                   *testing.T
	checkInactiveConfig func(context.Context, *slots.Machine) error
}

func newFixture(t *testing.T) *fixture { return &fixture{Machine: slottest.New(t), t: t} }

// sendRequest sends a request for an archive over a connection that delivers at most byteLimit bytes.
func (f *fixture) sendRequest(operation slotupdate.Operation, a slot.Archive, byteLimit int64, edits ...func(*slotupdate.Request)) (sent int64, err error) {
	ctx := f.t.Context()
	configText, _ := a.ReadMember(slot.FileConfig)
	request := slotupdate.Request{Operation: operation, BootID: f.BootID, Slot: slotupdate.Slot{Rollout: 1}, TimeoutSeconds: 60}
	request.Slot.Config = string(configText)
	request.Slot.System, _ = a.SystemID(ctx)
	request.Members, err = slotupdate.DescribeMembers(ctx, a)
	testutil.NoError(f.t, err)
	for _, edit := range edits {
		edit(&request)
	}
	in, toNode := io.Pipe()
	fromNode, out := io.Pipe()
	served := make(chan error)
	go func() {
		server := Server{Machine: f.Machine.Machine, CheckInactiveConfig: f.checkInactiveConfig, Reboot: func() error { return nil }}
		err := server.Serve(ctx, io.LimitReader(in, byteLimit), out)
		served <- errors.Join(err, in.Close(), out.Close())
	}()
	_ = request.Send(struct {
		io.Reader
		io.Writer
	}{fromNode, toNode}, a, func(size int64) { sent = size })
	return sent, <-served
}

const noByteLimit = 1 << 30

func (f *fixture) mustSend(operation slotupdate.Operation, a slot.Archive) (sent int64) {
	f.t.Helper()
	sent, err := f.sendRequest(operation, a, noByteLimit)
	testutil.NoError(f.t, err)
	return sent
}

func (f *fixture) expectRejection(operation slotupdate.Operation, a slot.Archive, expected string, edits ...func(*slotupdate.Request)) {
	f.t.Helper()
	if _, err := f.sendRequest(operation, a, noByteLimit, edits...); err == nil || !strings.Contains(err.Error(), expected) {
		f.t.Fatalf("%s: got %v, expected %q", operation, err, expected)
	}
}

// runTrial runs the trial boot's health check with a timeout of one minute.
func (f *fixture) runTrial(healthErr error) (err error) {
	synctest.Test(f.t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err = trialboot.CommitSlotWhenHealthy(ctx, f.Machine.Machine, func(context.Context) error { return healthErr })
	})
	return err
}

func TestHealthySlotIsCommittedAndCanBeRolledBack(t *testing.T) {
	f, first, second := newFixture(t), slottest.NewArchive(t, "1", "first"), slottest.NewArchive(t, "2", "second")
	if sent := f.mustSend(slotupdate.OperationWrite, second); sent < slottest.OSSize {
		t.Errorf("sent %d bytes, expected at least %d", sent, slottest.OSSize)
	}
	f.mustSend(slotupdate.OperationTrialBoot, second)
	if f.SimulateBoot() != "second" || !f.MustGetStatus().OnTrial {
		t.Fatalf("got %+v, expected a trial boot of the second slot", f.MustGetStatus())
	}
	f.expectRejection(slotupdate.OperationWrite, first, "still on trial")
	testutil.NoError(t, f.runTrial(nil))
	if f.MustGetStatus().OnTrial || f.SimulateBoot() != "second" {
		t.Fatal("the slot was not committed")
	}
	if s := f.MustGetStatus(); s.Running.Rollout != 1 || s.Inactive.Config != "first" || !s.Inactive.Proven {
		t.Fatalf("got %+v, %+v; expected rollout 1, and the first slot as the proven inactive slot", s.Running, s.Inactive)
	}
	f.mustSend(slotupdate.OperationVerify, first)
	f.mustSend(slotupdate.OperationTrialBoot, first)
	if f.SimulateBoot() != "first" || f.MustGetStatus().Running.Rollout != 0 {
		t.Fatalf("got %+v, expected the first slot with rollout 0", f.MustGetStatus())
	}
}

func TestFailedTrialRecordsHealthError(t *testing.T) {
	f, second := newFixture(t), slottest.NewArchive(t, "1", "second")
	if sent := f.mustSend(slotupdate.OperationWrite, second); sent != int64(len("second")) {
		t.Errorf("a change of config sent %d bytes", sent)
	}
	f.mustSend(slotupdate.OperationTrialBoot, second)
	f.SimulateBoot()
	if err := f.runTrial(errors.New("no kubelet")); err == nil {
		t.Fatal("the trial passed")
	}
	configText, inactive := f.SimulateBoot(), f.MustGetStatus().Inactive
	if configText != "first" || inactive.Proven || !inactive.Tried || inactive.LastHealthError != "no kubelet" {
		t.Fatalf("booted %s with the inactive slot %+v, expected the first config and a failed trial", configText, inactive)
	}
}

func TestTruncatedWriteIsNeverBooted(t *testing.T) {
	f, second, third := newFixture(t), slottest.NewArchive(t, "2", "second"), slottest.NewArchive(t, "3", "third")
	for _, byteLimit := range []int64{2000, slottest.OSSize / 2, slottest.OSSize} {
		// The slot is already selected for the next boot.
		f.mustSend(slotupdate.OperationWrite, second)
		f.mustSend(slotupdate.OperationTrialBoot, second)
		if _, err := f.sendRequest(slotupdate.OperationWrite, third, byteLimit); err == nil {
			t.Fatalf("a write truncated to %d bytes succeeded", byteLimit)
		}
		f.expectRejection(slotupdate.OperationTrialBoot, second, "does not contain")
		f.expectRejection(slotupdate.OperationTrialBoot, third, "does not contain")
		if f.SimulateBoot() != "first" || f.MustGetStatus().Inactive != nil {
			t.Fatalf("after %d bytes: %+v", byteLimit, f.MustGetStatus())
		}
	}
}

func TestCorruptionIsDetectedBeforeTrialBoot(t *testing.T) {
	f, second := newFixture(t), slottest.NewArchive(t, "2", "second")
	corrupt := second.With(slot.FileDebian, slottest.NewArchive(t, "x", "").Get(slot.FileDebian))
	f.expectRejection(slotupdate.OperationWrite, corrupt, "debian.img has the wrong hash")
	f.expectRejection(slotupdate.OperationTrialBoot, second, "does not contain")

	f.mustSend(slotupdate.OperationWrite, second)
	testutil.NoError(t, f.WithDisk(os.O_RDWR, func(d *slots.Disk) error {
		_, err := d.WriteAt([]byte("x"), d.Table.FindPartition(layout.PartSlotB).Start+slottest.OSSize/2)
		return err
	}))
	f.expectRejection(slotupdate.OperationVerify, second, "corrupted")
}

func TestRejectedRequestPreservesInactiveSlot(t *testing.T) {
	f, second := newFixture(t), slottest.NewArchive(t, "2", "second")
	f.mustSend(slotupdate.OperationWrite, second)
	f.expectRejection(slotupdate.OperationWrite, second, "capacity for", func(q *slotupdate.Request) { q.Members[1].Size = noByteLimit })
	f.expectRejection(slotupdate.OperationWrite, second, "boot ID mismatch", func(q *slotupdate.Request) { q.BootID = "another" })
	f.mustSend(slotupdate.OperationVerify, second)
}
