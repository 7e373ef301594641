package initrd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// openVerity maps image as the dm-verity device name, and returns the device path. Reading a block with a hash mismatch fails,
// or reboots the machine if restart is set.
func openVerity(name string, image extent.Map, v slot.Verity, restart bool) (string, error) {
	loop, err := attachLoop(image)
	if err != nil {
		return "", fmt.Errorf("attach a loop device: %w", err)
	}
	defer loop.Close()
	table := fmt.Sprintf("1 %[1]s %[1]s %[2]d %[2]d %[3]d %[3]d sha256 %[4]s -", loop.Name(), slot.VerityBlock, v.DataBlocks, v.RootHash)
	if restart {
		table += " 1 restart_on_corruption"
	}
	target := unix.DmTargetSpec{Length: uint64(v.DataBlocks) * slot.VerityBlock / 512}
	copy(target.Target_type[:], "verity")
	spec, err := binary.Append(nil, binary.NativeEndian, target)
	if err != nil {
		return "", err
	}
	if _, err := sendMapperRequest(unix.DM_DEV_CREATE, name, 0, nil); err != nil {
		return "", err
	}
	if _, err := sendMapperRequest(unix.DM_TABLE_LOAD, name, unix.DM_READONLY_FLAG, append(spec, table+"\x00"...)); err != nil {
		return "", err
	}
	device, err := sendMapperRequest(unix.DM_DEV_SUSPEND, name, 0, nil) // Without the suspend flag, this resumes.
	return fmt.Sprint("/dev/dm-", unix.Minor(device)), err
}

// closeVerity removes a device, and its loop device, once nothing uses it.
func closeVerity(name string) error {
	_, err := sendMapperRequest(unix.DM_DEV_REMOVE, name, unix.DM_DEFERRED_REMOVE, nil)
	return err
}

// sendMapperRequest sends the device mapper a request with at most one target, and returns the device's number.
func sendMapperRequest(request uintptr, name string, flags uint32, target []byte) (uint64, error) {
	control, err := os.Open("/dev/mapper/control")
	if err != nil {
		return 0, err
	}
	defer control.Close()
	var message struct {
		unix.DmIoctl
		target [1024]byte
	}
	message.DmIoctl = unix.DmIoctl{
		Version: [3]uint32{unix.DM_VERSION_MAJOR}, Flags: flags, Target_count: uint32(min(1, len(target))),
		Data_size: uint32(unsafe.Sizeof(message)), Data_start: unix.SizeofDmIoctl,
	}
	copy(message.Name[:], name)
	copy(message.target[:], target)
	if err := ioctl(control, request, unsafe.Pointer(&message)); err != nil {
		return 0, fmt.Errorf("map the device %s: %w", name, err)
	}
	return message.Dev, nil
}

// attachLoop creates a read-only loop device for a byte range of a file or disk. The device is detached when its last user
// closes it.
func attachLoop(image extent.Map) (*os.File, error) {
	if len(image.Extents) != 1 {
		return nil, fmt.Errorf("the image is missing from the slot: got %d extents, expected 1", len(image.Extents))
	}
	backing, ok := image.Extents[0].Source.(*os.File)
	if !ok {
		return nil, errors.New("the image is not backed by a file")
	}
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	loop, err := os.Open(fmt.Sprint("/dev/loop", number))
	if err != nil {
		return nil, err
	}
	return loop, unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{
		Fd: uint32(backing.Fd()), Size: slot.Alignment,
		Info: unix.LoopInfo64{
			Offset: uint64(image.Extents[0].SourceOffset), Sizelimit: uint64(image.Size),
			// Direct reads keep the compressed blocks out of the page cache.
			Flags: unix.LO_FLAGS_READ_ONLY | unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO,
		},
	})
}

func ioctl(f *os.File, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
