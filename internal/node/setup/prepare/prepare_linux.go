package prepare

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/node/host/certs"
	"github.com/kubekiln/kubekiln/internal/node/host/cloudmeta"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const hostnameFile = "/etc/hostname"

var nameFile = path.Join(config.StateDir, "node-name")

// reloadTimeout limits systemd's reload of its units.
const reloadTimeout = 5 * time.Minute

// Run prepares the machine. It is idempotent.
func Run(ctx context.Context, root host.Root, n *config.Node) error {
	// Retry, because a clock outside the CA's validity period may still be corrected.
	err := await.Until(ctx, "valid certificates", func() error {
		_, err := certs.IssueDue(root, n.Credentials, time.Now())
		return err
	})
	if err != nil {
		return err
	}
	addresses, err := waitForAddresses(ctx, n)
	if err != nil {
		return err
	}
	instance, err := cloudmeta.Machine{Root: root, Platform: n.Platform, MetadataURL: cloudmeta.MetadataURL}.Identify(ctx)
	if err != nil {
		return err
	}
	env := host.Env{Name: n.Name, Addresses: addresses, ProviderID: instance.ProviderID}
	if env.Name == "" {
		if env.Name, err = loadOrCreateName(root, n, addresses[0], instance.Name); err != nil {
			return fmt.Errorf("determine the node name: %w", err)
		}
	}
	if err := setHostname(root, env.Name); err != nil {
		return err
	}
	if err := root.UpdateResolvConf(); err != nil {
		return err
	}
	if err := writeAPIServerHosts(root, n.APIServers); err != nil {
		return err
	}
	if err := root.WriteEnv(env); err != nil {
		return err
	}
	// A Root other than "/" belongs to no running systemd.
	if runtime.NumCPU() == 1 && root == "/" {
		if err := writeSingleCPUDropIns(root, n.SingleCPUFlags); err != nil {
			return err
		}
		if _, err := command.Run(ctx, reloadTimeout, []string{"systemctl", "daemon-reload"}); err != nil {
			return err
		}
	}
	console.Printf(console.MachinePrepared, "%s (%s) of cluster %s has the address %s", env.Name, n.Role, n.Cluster, addresses[0])
	return waitForServices(ctx, n.WaitFor)
}

func waitForAddresses(ctx context.Context, n *config.Node) (selected []netip.Addr, err error) {
	err = await.Until(ctx, "an address", func() error {
		all, err := host.ListAddresses()
		if err != nil {
			return err
		}
		var assigned []netip.Addr
		for _, a := range all {
			if a.Addr().IsGlobalUnicast() {
				assigned = append(assigned, a.Addr())
			}
		}
		selected, err = selectAddresses(n, assigned)
		return err
	})
	return selected, err
}

// loadOrCreateName selects a name once and persists it, because the kubelet's certificate is issued for that name.
func loadOrCreateName(root host.Root, n *config.Node, address netip.Addr, cloudName string) (string, error) {
	if name, err := root.Read(nameFile); name != "" || err != nil {
		return name, err
	}
	link, err := host.FindInterfaceByAddress(address)
	if err != nil {
		return "", err
	}
	sources := nameSources{role: n.Role, platform: n.Platform, hardwareAddress: link.HardwareAddr}
	if len(sources.hardwareAddress) == 0 {
		sources.hardwareAddress = address.AsSlice()
	}
	if sources.hostname, err = os.Hostname(); err != nil {
		return "", err
	}
	if sources.storedHostname, err = root.Read(hostnameFile); err != nil {
		return "", err
	}
	sources.hostname = cmp.Or(cloudName, sources.hostname)
	name := selectName(sources)
	return name, root.WriteText(nameFile, name+"\n")
}

// setHostname also stores the name, since a DHCP client replaces one that is not stored.
func setHostname(root host.Root, name string) error {
	if current, _ := os.Hostname(); current == name {
		return nil
	}
	if err := unix.Sethostname([]byte(name)); err != nil {
		return fmt.Errorf("set the hostname to %s: %w", name, err)
	}
	return root.WriteText(hostnameFile, name+"\n")
}

func writeAPIServerHosts(root host.Root, configured []netip.Addr) error {
	if len(configured) == 0 {
		return nil
	}
	servers, err := root.LoadAPIServers(configured)
	if err != nil {
		return err
	}
	return root.WriteAPIServerHosts(servers)
}

func waitForServices(ctx context.Context, services []string) error {
	dialer := net.Dialer{Timeout: 3 * time.Second}
	for _, service := range services {
		err := await.Until(ctx, service+" (waitFor)", func() error {
			conn, err := dialer.DialContext(ctx, "tcp", service)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
