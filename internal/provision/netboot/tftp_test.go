package netboot

import (
	"net"
	"strings"
	"testing"

	"github.com/pin/tftp/v3"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func fetchTFTPFile(address net.Addr, path string) (string, error) {
	transfer, err := testutil.Must(tftp.NewClient(address.String())).Receive(path, "octet")
	if err != nil {
		return "", err
	}
	var content strings.Builder
	_, err = transfer.WriteTo(&content)
	return content.String(), err
}

func TestTFTPServesOnlyLoaders(t *testing.T) {
	s := newServer(t)
	address := s.sockets.tftp.LocalAddr()
	startServer(t, s, s.sockets)
	for path, expected := range map[string]string{
		nodeMAC + "/ipxe.efi": "ipxe.efi", "/" + nodeMAC + "/undionly.kpxe": "undionly.kpxe",
		unknownMAC + "/ipxe.efi": "", nodeMAC + "/config.ign": "", nodeMAC + "/node.img": "", nodeMAC + "/../" + StateFile: "", "/etc/passwd": "",
	} {
		if actual, err := fetchTFTPFile(address, path); actual != expected || (err == nil) != (expected != "") {
			t.Errorf("%s: got %q, %v; expected %q", path, actual, err, expected)
		}
	}
}

func FuzzTFTP(f *testing.F) {
	s := newServer(f)
	address := s.sockets.tftp.LocalAddr()
	startServer(f, s, s.sockets)
	f.Add([]byte("\x00\x01" + nodeMAC + "/config.ign\x00octet\x00blksize\x001468\x00tsize\x000\x00"))
	f.Add([]byte("\x00\x02file\x00octet\x00"))
	f.Add([]byte("\x00\x01"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		conn := testutil.Must(net.ListenPacket("udp4", "127.0.0.1:0"))
		defer conn.Close()
		testutil.Must(conn.WriteTo(packet[:min(len(packet), 1500)], address))
		if actual, err := fetchTFTPFile(address, nodeMAC+"/ipxe.efi"); actual != "ipxe.efi" {
			t.Errorf("after the packet the server responded with %q, %v", actual, err)
		}
	})
}
