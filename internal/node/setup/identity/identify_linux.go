package identity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

var storedNameFile = path.Join(config.StateDir, "identity")

// dhcpTimeout is how long a machine that matches no entry waits for an address or a hostname.
const dhcpTimeout = time.Minute

// activationTimeout limits each activation command.
const activationTimeout = time.Hour

// Run selects the entry that matches this machine, installs its files and runs its activation commands. It is idempotent.
func Run(ctx context.Context, root host.Root, entries []config.Identity) error {
	selected, criterion, err := waitForIdentity(ctx, root, entries)
	if err != nil {
		return errors.New(console.Sprintf(console.Stopped, "%v", err))
	}
	console.Printf(console.IdentitySelected, "this machine is %s, identified by %s", selected.Name, criterion)
	if err := root.WriteText(storedNameFile, selected.Name+"\n"); err != nil {
		return err
	}
	if err := copyTree(root, path.Join(config.IdentitiesDir, selected.Name)); err != nil {
		return fmt.Errorf("install the files of %s: %w", selected.Name, err)
	}
	for _, args := range selected.Activate {
		if _, err := command.Run(ctx, activationTimeout, args); err != nil {
			return err
		}
	}
	return nil
}

func waitForIdentity(ctx context.Context, root host.Root, entries []config.Identity) (selected config.Identity, criterion string, err error) {
	err = retry.Policy{Backoff: retry.Constant(100 * time.Millisecond), Timeout: dhcpTimeout}.Do(ctx, func() error {
		attributes, err := collectAttributes(root)
		if err == nil {
			selected, criterion, err = selectIdentity(entries, attributes)
		}
		if errors.Is(err, errNoMatch) {
			return err
		}
		return retry.Permanent(err)
	})
	return selected, criterion, err
}

func collectAttributes(root host.Root) (attributes machineAttributes, err error) {
	if attributes.storedName, err = root.Read(storedNameFile); err != nil {
		return attributes, err
	}
	if attributes.hostname, err = os.Hostname(); err != nil {
		return attributes, fmt.Errorf("read the hostname: %w", err)
	}
	links, err := net.Interfaces()
	if err != nil {
		return attributes, fmt.Errorf("list the network interfaces: %w", err)
	}
	for _, link := range links {
		if link.HardwareAddr != nil {
			attributes.macs = append(attributes.macs, cluster.MAC(link.HardwareAddr.String()))
		}
	}
	addresses, err := host.ListAddresses()
	for _, a := range addresses {
		if a.Addr().IsGlobalUnicast() {
			attributes.addresses = append(attributes.addresses, a.Addr())
		}
	}
	return attributes, err
}

// copyTree copies the files under dir to the same paths under the root, with their modes and owners.
func copyTree(root host.Root, dir string) error {
	tree := os.DirFS(root.Path(dir))
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		owner := machine.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
		return root.Write(machine.File{Path: name, Content: content, Mode: info.Mode(), Owner: owner})
	})
}
