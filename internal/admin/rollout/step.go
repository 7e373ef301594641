package rollout

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func (s Step) runsEtcd() bool { return s.isMember() && s.Status != nil && s.Status.Running.RunsEtcd() }

// executeStep switches one node to its other slot. Every step that can fail without disruption precedes the drain.
func (r *Rollout) executeStep(ctx context.Context, s Step) error {
	executor := &nodeExecutor{Rollout: r, node: s.Name}
	defer executor.deletePod()
	next := slotupdate.Slot{Release: *s.To, Rollout: r.number}
	change, err := r.prepareInactiveSlot(ctx, executor, s, next)
	if err != nil {
		return err
	}
	request, err := r.prepareReboot(ctx, executor, s, next, change)
	if err != nil {
		return errors.Join(err, r.abortUpdate(ctx, s.Name))
	}
	executor.logf("rebooting into the other slot as a trial boot")
	// The reboot may interrupt the response. Only a rejection proves that the node will not reboot.
	sendErr := executor.sendRequest(ctx, request)
	if retry.IsPermanent(sendErr) {
		return errors.Join(sendErr, r.abortUpdate(ctx, s.Name))
	}
	rebooted, err := r.waitForBootResult(ctx, s.Name)
	if rebooted {
		return err
	}
	return errors.Join(cmp.Or(err, errNoReboot), sendErr)
}

// prepareInactiveSlot writes the inactive slot and returns the change of labels and taints. For a rollback, it verifies the previous
// slot.
func (r *Rollout) prepareInactiveSlot(ctx context.Context, executor *nodeExecutor, s Step, next slotupdate.Slot) (change *registrationChange, err error) {
	if r.Rollback {
		executor.logf("verifying the previous slot")
		return nil, executor.sendWithRetry(ctx, slotupdate.Request{Operation: slotupdate.OperationVerify, Slot: next})
	}
	archive, err := r.buildArchive(ctx, executor.node)
	if err != nil {
		return nil, err
	}
	members, err := slotupdate.DescribeMembers(ctx, archive)
	if err != nil {
		return nil, err
	}
	target := r.targets[s.Name]
	err = executor.retryInPod(ctx, func() error {
		// The system ID covers kubekiln-node. The kubekiln-node of another system may predate authentication.
		binary := podHelper
		if s.Status.Running.System != next.System {
			if err := executor.uploadHelper(ctx, target.Settings.Arch); err != nil {
				return err
			}
			binary = podUploadedHelper
		}
		var authenticationErr error
		err := executor.execCommand(ctx, []string{binary, slotupdate.SlotCommand, "--" + slotupdate.TLSFlag}, func(stream io.ReadWriter) error {
			var session io.ReadWriter
			if session, change, authenticationErr = authenticateNode(stream, r.Project, target); authenticationErr != nil {
				return authenticationErr
			}
			request := slotupdate.Request{Operation: slotupdate.OperationWrite, BootID: executor.bootID, Slot: next, Members: members}
			return request.Send(session, archive, func(size int64) { executor.logf("sending %.1f MiB", float64(size)/(1<<20)) })
		})
		if errors.Is(authenticationErr, errWrongCredential) {
			return retry.Permanent(authenticationErr)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	executor.logf("the inactive slot is written, and its hashes match")
	return change, nil
}

func (r *Rollout) buildArchive(ctx context.Context, name string) (slot.Archive, error) {
	image, err := r.Builder.BuildImage(ctx, r.targets[name])
	if err != nil {
		return nil, err
	}
	return image.BuildArchive()
}

// prepareReboot drains the node, records its trial boot, and returns the request that reboots it.
func (r *Rollout) prepareReboot(
	ctx context.Context, executor *nodeExecutor, s Step, next slotupdate.Slot, change *registrationChange,
) (request slotupdate.Request, err error) {
	executor.logf("draining")
	if err := r.cordonNode(ctx, s.Name); err != nil {
		return request, err
	}
	if err := drainNode(ctx, r.API, s.Name, executor.pod, r.DrainTimeout); err != nil {
		return request, err
	}
	if err := executor.ensurePod(ctx); err != nil {
		return request, err
	}
	request = slotupdate.Request{Operation: slotupdate.OperationTrialBoot, Slot: next, TimeoutSeconds: int(r.TrialTimeout / time.Second)}
	if s.isMember() {
		if request.PinEtcd, err = r.waitUntilSafeToReboot(ctx, s); err != nil {
			return request, err
		}
	}
	return request, r.recordTrialBoot(ctx, s.Name, executor.bootID, next, change)
}
