// Package install selects the target disk of an ISO or network boot, and installs the node to it.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// Installer is one boot of an installer.
type Installer struct {
	Archive slot.Archive
	// Reinstall is set if the kernel has the argument slot.ArgReinstall, and ReinstallValue is its value.
	Reinstall      bool
	ReinstallValue string
	// Netboot is set if the installer was loaded over the network.
	Netboot bool

	// MACs lists the machine's hardware addresses, and Disks its disks other than the installation medium.
	MACs  func() ([]cluster.MAC, error)
	Disks func() ([]blockdev.Disk, error)
	// Connect configures the network from the Ignition config network.
	Connect func(network []byte) error
	// DeviceTimeout limits the wait for a disk or a network interface to appear.
	DeviceTimeout time.Duration
}

// Result identifies the system to boot.
type Result struct {
	// Disk contains the node, unless Ephemeral is set.
	Disk blockdev.Disk
	// Ephemeral is the slot of a machine that runs from memory.
	Ephemeral slot.Archive
}

// Run installs the node, unless it is installed already or runs from memory.
func (in Installer) Run(ctx context.Context) (Result, error) {
	spec, err := in.Archive.ReadSpec()
	if err != nil {
		return Result{}, fmt.Errorf("the installer is corrupt: %w", err)
	}
	in.applyReinstallArgument(spec)
	// A member without a MAC is identified by its address or host name after the node has booted.
	err = in.retryUntilDeviceAppears(ctx, func() error { return in.selectMemberByMAC(spec) })
	if err != nil && (!errors.Is(err, errNoMatchingMember) || !slices.ContainsFunc(spec.Members, hasNoMAC)) {
		return Result{}, err
	}
	server := bootServer{spec.ConfigURL, spec.ReportURL}
	if spec.ConfigURL != "" || spec.ReportURL != "" {
		console.Printf(console.InstallStartingNetwork, "starting the network")
		if err := in.Connect(spec.Network); err != nil {
			return Result{}, err
		}
	}
	result, err := in.prepareSystem(ctx, spec, server)
	if err != nil {
		server.postReport(ctx, 1, "failed: "+err.Error())
		return Result{}, err
	}
	if result.Ephemeral == nil {
		server.postReport(ctx, 8, slot.ReportInstalled)
	}
	return result, nil
}

func (in Installer) prepareSystem(ctx context.Context, spec *slot.Spec, server bootServer) (Result, error) {
	if spec.Ephemeral {
		archive, err := in.prepareSlotArchive(ctx, spec, server)
		if err == nil {
			server.reportStatus(ctx, console.InstallEphemeral, "running from memory")
		}
		return Result{Ephemeral: archive}, err
	}
	var target blockdev.Disk
	var keepData bool
	err := in.retryUntilDeviceAppears(ctx, func() error {
		disks, err := in.Disks()
		if err == nil {
			target, keepData, err = chooseDisk(disks, spec)
		}
		return err
	})
	if err != nil {
		return Result{}, err
	}
	if keepData {
		if spec.Reinstall {
			server.reportStatus(ctx, console.InstallRequestIgnored, "this reinstall request was completed earlier; "+
				"to reinstall again, repeat kubekiln serve --reinstall or set %s to a new value", slot.ArgReinstall)
		}
		server.reportStatus(ctx, console.InstallSkipped, "%s already contains this node; its data is preserved", target.Path)
		return Result{Disk: target}, nil
	}
	archive, err := in.prepareSlotArchive(ctx, spec, server)
	if err != nil {
		return Result{}, err
	}
	server.reportStatus(ctx, console.InstallWriting, "installing to %s", target.Path)
	if err := writeDisk(target, archive, cmp.Or(spec.InstallID, uuid.New())); err != nil {
		return Result{}, fmt.Errorf("install to %s: %w", target.Path, err)
	}
	console.Printf(console.InstallCompleted, "installed; starting the node from %s", target.Path)
	return Result{Disk: target}, nil
}

// prepareSlotArchive returns the node's slot archive with its config. It verifies the archive, so that a failure precedes any disk write.
func (in Installer) prepareSlotArchive(ctx context.Context, spec *slot.Spec, server bootServer) (slot.Archive, error) {
	server.reportStatus(ctx, console.InstallVerifying, "verifying the OS image")
	if err := in.Archive.Verify(ctx); err != nil {
		return nil, err
	}
	config, err := in.Archive.ReadMember(slot.FileConfig)
	if err == nil && spec.ConfigURL != "" {
		config, err = server.fetchConfig(ctx, spec.EncryptedConfig)
	}
	if err != nil {
		return nil, err
	}
	installedSpec := *spec
	installedSpec.Network, installedSpec.ConfigURL, installedSpec.ReportURL, installedSpec.EncryptedConfig = nil, "", "", false
	installedSpec.Reinstall, installedSpec.InstallID = false, uuid.Nil
	return in.Archive.ForMachine(installedSpec, config)
}

// errNoMatchingMember indicates that the machine matches none of the members that a role's installer lists.
var errNoMatchingMember = errors.New("no listed node matches this machine")

// selectMemberByMAC narrows the spec of a role with named machines to the one that has one of this machine's MACs.
func (in Installer) selectMemberByMAC(spec *slot.Spec) error {
	if !slices.ContainsFunc(spec.Members, func(p slot.Placement) bool { return !hasNoMAC(p) }) {
		return nil
	}
	macs, err := in.MACs()
	if err != nil {
		return err
	}
	for _, member := range spec.Members {
		if slices.ContainsFunc(member.MACs, func(mac cluster.MAC) bool { return slices.Contains(macs, mac) }) {
			spec.Placement, spec.Members = member, nil
			return nil
		}
	}
	return fmt.Errorf("%w: no %s node of the cluster %s lists one of its MACs, %s. Add one as mac, or use an image that was built with --node",
		errNoMatchingMember, spec.Role, spec.Cluster, macs)
}

func hasNoMAC(p slot.Placement) bool { return len(p.MACs) == 0 }

// retryUntilDeviceAppears retries operation while it fails because a device is missing, for at most DeviceTimeout.
func (in Installer) retryUntilDeviceAppears(ctx context.Context, operation func() error) error {
	if in.DeviceTimeout == 0 {
		return operation() // A retry.Policy treats a timeout of zero as unlimited.
	}
	return retry.Policy{Backoff: retry.Constant(time.Second), Timeout: in.DeviceTimeout}.Do(ctx, func() error {
		err := operation()
		var match *blockdev.MatchError
		if errors.Is(err, errNoMatchingMember) || errors.As(err, &match) && match.MatchCount == 0 {
			return err
		}
		return retry.Permanent(err)
	})
}
