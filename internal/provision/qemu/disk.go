package qemu

import (
	"cmp"
	"fmt"
)

// Disk is a file attached as a drive.
type Disk struct {
	Path string
	// Format is raw or qcow2. The default is raw.
	Format string
	Bus    Bus
	// Serial is the serial number that the guest sees.
	Serial string
	// Snapshot redirects the guest's writes to a temporary overlay, which is discarded when the VM stops.
	Snapshot bool
}

// Bus is how a disk is attached.
type Bus int

// The buses. A CD is read-only.
const (
	Virtio Bus = iota
	CD
	USB
)

// buildArgs returns the arguments that attach the disk as drive number index, which also determines its boot order.
func (d Disk) buildArgs(index int, arch string) []string {
	id := fmt.Sprint("disk", index)
	// The host's page cache survives VM.Kill, so flushing to the host's disk would test nothing more.
	drive := fmt.Sprintf("if=none,id=%s,format=%s,cache=unsafe,file.driver=file,file.filename=%s", id, cmp.Or(d.Format, "raw"), escapeOption(d.Path))
	if d.Bus == CD {
		drive += ",media=cdrom,readonly=on"
	} else if d.Snapshot {
		drive += ",snapshot=on"
	}
	controller, device := "", "virtio-blk-pci"
	switch {
	case d.Bus == USB:
		controller, device = "qemu-xhci", "usb-storage"
	case d.Bus == CD && arch == "amd64":
		device = fmt.Sprint("ide-cd,bus=ide.", index)
	case d.Bus == CD:
		controller, device = "virtio-scsi-pci", "scsi-cd"
	}
	args := []string{"-drive", drive}
	if controller != "" {
		args = append(args, "-device", fmt.Sprintf("%s,id=%sbus", controller, id))
		device += fmt.Sprintf(",bus=%sbus.0", id)
	}
	if d.Serial != "" {
		device += ",serial=" + escapeOption(d.Serial)
	}
	return append(args, "-device", fmt.Sprintf("%s,drive=%s,bootindex=%d", device, id, index+1))
}
