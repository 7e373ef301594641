package netns

import (
	"os"

	"golang.org/x/sys/unix"
)

// CreateTap creates the TAP interface device, sets it up, and returns its file, which reads or writes one frame per call.
func (ns *Namespace) CreateTap(device string) (tap *os.File) {
	ns.t.Helper()
	err := ns.Do(func() error {
		request, err := unix.NewIfreq(device)
		if err != nil {
			return err
		}
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		tap = os.NewFile(uintptr(fd), device)
		return err
	})
	if err != nil {
		ns.t.Fatalf("add the tap %s: %v", device, err)
	}
	ns.RunIP("link set " + device + " txqueuelen 8192 up")
	return tap
}
