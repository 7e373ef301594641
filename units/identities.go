package units

import (
	"reflect"
	"slices"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// buildMultiIdentityMachine builds a machine that assumes the identity of one of its role's nodes at boot. Files
// shared by all members are at their final paths, and the others are staged under config.IdentitiesDir. No member unit
// starts until the machine has selected its identity.
func (b *machineBuilder) buildMultiIdentityMachine() (*machine.Machine, error) {
	nodes := b.cluster.ListNodesByRole(b.role)
	members := make([]*machine.Machine, len(nodes))
	for i, n := range nodes {
		var err error
		if members[i], err = b.BuildNode(n, false); err != nil {
			return nil, err
		}
	}

	b.addNodeBinaryInstaller()
	b.addService(identityUnit, newNodeCommandService("Select this machine's node identity", "identify --plan "+config.RolePath, helperUnit))
	for i, n := range nodes {
		m := members[i]
		memberBuilder := b.newMachineBuilder(n, n.Role, &n.Machine)
		for _, f := range m.Files {
			// The node config is always member-specific, so that a single member also has an identity directory.
			if f.Path != config.Path && isSharedByAll(members, f, func(m *machine.Machine) []machine.File { return m.Files }) {
				b.addFiles(f)
			} else {
				memberBuilder.addFiles(f)
			}
		}
		startCommand := b.partitionUnits(memberBuilder, m, members)
		b.partitionUsers(memberBuilder, m, members)
		for _, f := range memberBuilder.files {
			f.Path = config.IdentitiesDir + "/" + n.Name + f.Path
			b.addFiles(f)
		}
		b.nodeConfig.Identities = append(b.nodeConfig.Identities, config.Identity{
			Name: n.Name, MACs: n.MACs, Addresses: n.IPs(),
			Activate: slices.Concat([][]string{{"systemctl", "daemon-reload"}}, m.Activate, memberBuilder.machine.Activate, [][]string{startCommand}),
		})
		for _, d := range m.Downloads {
			if !slices.ContainsFunc(b.machine.Downloads, func(existing machine.Download) bool { return existing.Name == d.Name }) {
				b.machine.Downloads = append(b.machine.Downloads, d)
			}
		}
	}
	b.addPublicFile(config.RolePath, b.marshalJSON(b.nodeConfig))
	return b.getResult()
}

// partitionUnits adds the units that all members share to b, disabled, and the others to memberBuilder. It returns the
// command that starts the member's units.
func (b *machineBuilder) partitionUnits(memberBuilder *machineBuilder, m *machine.Machine, members []*machine.Machine) []string {
	startCommand := []string{"systemctl", "start", "--no-block", "--"}
	for _, u := range m.Units {
		if u.Name == helperUnit {
			continue
		}
		if u.Enabled {
			startCommand = append(startCommand, u.Name)
		}
		switch {
		case isSharedByAll(members, u, func(m *machine.Machine) []machine.Unit { return m.Units }):
			// Units of the OS, such as networking, need no identity and may be required to determine it.
			u.Enabled = u.Enabled && u.Content == ""
			b.units[u.Name] = u
		case u.Masked:
			memberBuilder.addActivationCommand("systemctl", "mask", "--now", "--", u.Name)
		case u.Content != "":
			memberBuilder.addPublicFile(machine.UnitDir+"/"+u.Name, []byte(u.Content))
		}
	}
	return startCommand
}

// partitionUsers creates every member's account on b, with the SSH keys that all members accept. A member's additional
// keys are written to a member-specific file, so that they grant no access to other machines.
func (b *machineBuilder) partitionUsers(memberBuilder *machineBuilder, m *machine.Machine, members []*machine.Machine) {
	accounts := map[string]machine.User{}
	for _, u := range b.machine.Users {
		accounts[u.Name] = u
	}
	for _, u := range m.Users {
		if isSharedByAll(members, u, func(m *machine.Machine) []machine.User { return m.Users }) {
			accounts[u.Name] = u
			continue
		}
		accounts[u.Name] = machine.User{Name: u.Name}
		memberBuilder.addTextFile("/etc/ssh/kubekiln-keys/"+u.Name, u.SSHKeys...)
		memberBuilder.addTextFile("/etc/ssh/sshd_config.d/05-kubekiln-keys.conf", "AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/kubekiln-keys/%u")
		memberBuilder.addActivationCommand("systemctl", "try-restart", "ssh*.service")
	}
	b.machine.Users = sortedValues(accounts)
}

// isSharedByAll reports whether getItems returns an element equal to item for every member.
func isSharedByAll[T any](members []*machine.Machine, item T, getItems func(*machine.Machine) []T) bool {
	for _, m := range members {
		if !slices.ContainsFunc(getItems(m), func(other T) bool { return reflect.DeepEqual(item, other) }) {
			return false
		}
	}
	return true
}
