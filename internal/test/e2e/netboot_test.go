//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const netbootCluster = `
name: netboot
kubernetes: 1.37.2
network: {gateway: 192.0.2.1, nameservers: 192.0.2.1}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24, mac: "52:54:00:12:34:11"}
  - {name: w1, role: worker, address: 192.0.2.21/24, mac: "52:54:00:12:34:21", link: {bond: active-backup, vlan: 10}}
`

// bootHost is a namespace on the machines' network, with the site's DHCP server in it.
type bootHost struct {
	*testCluster
	ns *netns.Namespace
}

func newBootHost(t *testing.T, text string, dnsmasqFlags ...string) bootHost {
	h := bootHost{newCluster(t, text, withoutDHCP), netns.New(t)}
	h.Net.Attach(h.ns.CreateTap("lan"))
	h.ns.AddAddress("lan", "192.0.2.2/24")
	h.startDaemon("dnsmasq", h.ns.Command("dnsmasq", append(dnsmasqFlags, "--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping", "--leasefile-ro",
		"--interface=lan", "--bind-interfaces", "--dhcp-range=192.0.2.100,192.0.2.150", "--dhcp-option=3,192.0.2.1", "--dhcp-option=6,192.0.2.1")...))
	return h
}

// startDaemon runs cmd until stop is called or the test ends.
func (h bootHost) startDaemon(name string, cmd *exec.Cmd) (output *qemu.Console, stop func()) {
	output = &qemu.Console{OnLine: func(line string) { h.Logf("%s: %s", name, line) }}
	cmd.Stdout, cmd.Stderr = output, output
	h.Must(cmd.Start())
	stop = func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
	}
	h.t.Cleanup(stop)
	return output, stop
}

func (h bootHost) startServe(flags ...string) (output *qemu.Console, stop func()) {
	output, stop = h.startDaemon("serve", h.ns.Command(filepath.Join(binaries.BuildCommands(h.t), "kubekiln"),
		append([]string{"serve", h.File, "--interface", "lan"}, flags...)...))
	h.waitForOutput(output, "Serving on lan")
	return output, stop
}

// waitForOutput waits until the output has had a line for each pattern.
func (h bootHost) waitForOutput(output *qemu.Console, patterns ...string) {
	h.t.Helper()
	h.waitWithTimeout(strings.Join(patterns, ", "), func(ctx context.Context) error {
		return localcluster.Poll(ctx, func() error {
			for _, pattern := range patterns {
				if !slices.ContainsFunc(output.Lines(), regexp.MustCompile(pattern).MatchString) {
					return fmt.Errorf("no line matches %q", pattern)
				}
			}
			return nil
		})
	})
}

// addNetbootVM returns a machine with an empty disk that boots from the network.
func (h bootHost) addNetbootVM(target string, firmware qemu.Firmware) *qemu.VM {
	vm := h.AddVM(target)
	disk, err := vm.CreateBlankDisk(localcluster.DiskSize)
	h.Must(err)
	vm.Disks, vm.Firmware, vm.Netboot = []qemu.Disk{disk}, firmware, true
	return vm
}

func TestNetboot(t *testing.T) {
	h := newBootHost(t, netbootCluster)
	cp1, w1, unlisted := h.addNetbootVM("cp1", qemu.BIOS), h.addNetbootVM("w1", qemu.UEFI), h.addNetbootVM("roles/worker", qemu.BIOS)
	unlistedMAC := unlisted.NICs[0].MAC
	serve, stop := h.startServe()

	h.Start(unlisted)
	h.waitForOutput(serve, unlistedMAC+": ignored")
	h.Expect(unlisted, "Nothing to boot")
	unlisted.Kill()

	stop()
	serve, stop = h.startServe("--unlisted-role", "worker")
	unlisted.Firmware = qemu.UEFI
	unlisted.Args = []string{"-fw_cfg", "opt/org.tianocore/IPv4PXESupport,string=n", "-fw_cfg", "opt/org.tianocore/IPv6PXESupport,string=n"}
	// Firmware boots untagged. From then on, only frames tagged with the installer's VLAN are forwarded.
	h.FindPort(w1).SetVLAN(0)
	for _, vm := range []*qemu.VM{cp1, w1, unlisted} {
		h.Start(vm)
	}
	h.Expect(w1, testutil.EventPattern(console.InstallStartingNetwork))
	h.FindPort(w1).SetVLAN(10)
	h.waitForOutput(serve, "cp1: iPXE on BIOS", "cp1: config sent to 192.0.2.11", "cp1: installed",
		"w1: UEFI requested a boot file over PXE", "w1: fetching ipxe.efi by TFTP", "w1: config sent to 192.0.2.21", "w1: installed",
		unlistedMAC+": UEFI requested a boot file over HTTP", unlistedMAC+": installed")
	h.WaitReady(3)

	// With the machines off, the test can take a node's address and request its config.
	unlisted.Kill()
	cp1.Kill()
	w1.Kill()
	stop()
	serve, _ = h.startServe()
	// As a /32, the address is also the source of connections to it.
	h.ns.AddAddress("lan", "192.0.2.21/32")
	getConfig := func(host string) (int, string) {
		client := http.Client{Transport: &http.Transport{DialContext: h.ns.Dial}}
		response, err := client.Get("http://" + host + ":8080/52-54-00-12-34-21/config.ign")
		h.Must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		h.Must(err)
		return response.StatusCode, string(body)
	}
	if code, body := getConfig("192.0.2.21"); code != http.StatusForbidden || !strings.Contains(body, "--rearm w1") {
		t.Errorf("the restarted server responds with status %d for an installed node's config", code)
	}
	h.RunKubekiln("serve", h.File, "--rearm", "w1")
	if code, _ := getConfig("192.0.2.2"); code != http.StatusForbidden {
		t.Errorf("another address gets %d for the config", code)
	}
	if code, _ := getConfig("192.0.2.21"); code != http.StatusOK {
		t.Errorf("the rearmed node gets %d for its config", code)
	}

	// A machine that tries the network first is redirected to its disk.
	h.Start(cp1)
	h.waitForOutput(serve, "cp1: is installed")
	h.Expect(cp1, testutil.EventPattern(console.NetbootInstalled))
	h.Expect(cp1, "Welcome to GRUB")
}
