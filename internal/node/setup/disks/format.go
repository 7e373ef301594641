package disks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// formatMarkerFile identifies the disk that is being formatted, which a power loss would leave neither blank nor usable.
const formatMarkerFile = config.StateDir + "/formatting"

// commandTimeout is long enough to format or copy to a large, slow disk.
const commandTimeout = 12 * time.Hour

// The content types that blkid reports.
const (
	typeExt4 = "ext4"
	typeLVM  = "LVM2_member"
)

// probeTag returns a blkid tag of the disk, such as TYPE or UUID. blkid exits with 2 both for unknown
// content and for a read error, so an empty value does not show that the disk is blank.
func probeTag(ctx context.Context, disk blockdev.Disk, tag string) (string, error) {
	value, err := runCommand(ctx, "blkid", "--probe", "--output=value", "--match-tag="+tag, disk.Path)
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.ExitCode() == 2 {
		return "", nil
	}
	return value, err
}

// formatDisk runs executable on a blank disk, and accepts a disk that already has expectedType.
func formatDisk(ctx context.Context, root host.Root, disk blockdev.Disk, expectedType, executable string, args ...string) error {
	actualType, err := probeTag(ctx, disk, "TYPE")
	if err != nil {
		return err
	}
	device, err := disk.Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	blank, err := blockdev.IsBlank(device.Content)
	if err := errors.Join(err, device.Close()); err != nil {
		return err
	}
	markedDisk, err := root.Read(formatMarkerFile)
	if err != nil {
		return err
	}
	diskID := fmt.Sprintf("%s %q %d", disk.Path, disk.Serial, disk.Size)
	switch {
	case actualType == expectedType && markedDisk != diskID:
		return nil
	case actualType == expectedType:
	case actualType == "" && (blank || markedDisk == diskID):
		console.Printf(console.DiskFormatting, "formatting the blank disk %s", disk.Path)
		if err := root.WriteText(formatMarkerFile, diskID); err != nil {
			return err
		}
		if _, err := runCommand(ctx, executable, append(args, disk.Path)...); err != nil {
			return err
		}
	default:
		return fmt.Errorf("disk is not blank and has content type %q, expected %q; it was not modified. "+
			"To discard its data, overwrite its first and last MiB with zeros", actualType, expectedType)
	}
	return os.Remove(root.Path(formatMarkerFile))
}

func joinVolumeGroup(ctx context.Context, device, group string) error {
	current, err := runCommand(ctx, "pvs", "--noheadings", "--options", "vg_name", device)
	if err != nil || current == group {
		return err
	}
	if current != "" {
		return fmt.Errorf("disk belongs to volume group %s, expected %s; it was not modified", current, group)
	}
	groups, err := runCommand(ctx, "vgs", "--noheadings", "--options", "vg_name")
	if err != nil {
		return err
	}
	executable := "vgcreate"
	if slices.Contains(strings.Fields(groups), group) {
		executable = "vgextend"
	}
	_, err = runCommand(ctx, executable, group, device)
	return err
}

// runCommand returns the standard output of executable with surrounding whitespace trimmed.
func runCommand(ctx context.Context, executable string, args ...string) (string, error) {
	output, err := command.Run(ctx, commandTimeout, append([]string{executable}, args...))
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(output), nil
}
