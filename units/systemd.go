package units

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// iniFile is a file in systemd's syntax, which NetworkManager's key files share.
type iniFile []*unit.UnitSection

// addSection appends a section, even if one with that name exists. pairs alternates keys and values.
func (f *iniFile) addSection(name string, pairs ...string) {
	*f = append(*f, &unit.UnitSection{Section: name})
	f.addEntries(name, pairs...)
}

// addEntries appends pairs, which alternates keys and values, to the last section with that name. It creates a missing section.
func (f *iniFile) addEntries(name string, pairs ...string) {
	for _, s := range slices.Backward(*f) {
		if s.Section == name {
			for pair := range slices.Chunk(pairs, 2) {
				s.Entries = append(s.Entries, &unit.UnitEntry{Name: pair[0], Value: pair[1]})
			}
			return
		}
	}
	f.addSection(name, pairs...)
}

func (f iniFile) serialize() []byte {
	// The reader is a buffer, which cannot fail.
	data, _ := io.ReadAll(unit.SerializeSections(f))
	return data
}

// searchPath lets a service find the binaries that kubekiln installs.
const searchPath = "PATH=" + config.BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

// newService returns a unit with Wants and After dependencies on the units in after.
func newService(description string, after ...string) *iniFile {
	s := &iniFile{}
	s.addEntries("Unit", "Description", description, "StartLimitIntervalSec", "0")
	if len(after) > 0 {
		list := strings.Join(after, " ")
		s.addEntries("Unit", "Wants", list, "After", list)
	}
	return s
}

// newDaemonService returns a service that is always restarted and whose failures are logged to the console.
func newDaemonService(description string, after ...string) *iniFile {
	s := newService(description, after...)
	s.addEntries("Service",
		"Restart", "always",
		"RestartSec", "2",
		"TimeoutStartSec", "infinity",
		"ExecStopPost", "-+"+config.NodeBinary+" report %n")
	return s
}

// newGoDaemonService returns a daemon service with increased timer slack. It must not start containers, which would
// inherit the slack. The Go runtime sleeps for microseconds at a time, and in a VM each such timer causes an expensive
// VM exit.
func newGoDaemonService(description string, after ...string) *iniFile {
	s := newDaemonService(description, after...)
	s.addEntries("Service", "TimerSlackNSec", "1ms")
	return s
}

// applySandbox restricts a control-plane service to an unprivileged account and a read-only filesystem.
func (f *iniFile) applySandbox(account string, capabilities string) {
	f.addEntries("Service",
		"User", account,
		"CapabilityBoundingSet", capabilities,
		"AmbientCapabilities", capabilities,
		"NoNewPrivileges", "yes",
		"ProtectSystem", "strict",
		"ProtectHome", "yes",
		"PrivateTmp", "yes",
		"PrivateDevices", "yes",
		"ProtectKernelTunables", "yes",
		"ProtectKernelModules", "yes",
		"ProtectControlGroups", "yes",
		"RestrictNamespaces", "yes",
		"RestrictAddressFamilies", "AF_INET AF_INET6 AF_UNIX AF_NETLINK",
		"SystemCallArchitectures", "native",
		"SystemCallFilter", "@system-service",
		"UMask", "0077",
		"LimitNOFILE", "1048576",
		"OOMScoreAdjust", "-997")
}

// addService adds a service that starts at every boot.
func (b *machineBuilder) addService(name string, s *iniFile) {
	s.addEntries("Install", "WantedBy", "multi-user.target")
	b.units[name] = machine.Unit{Name: name, Content: string(s.serialize()), Enabled: true}
}

// enableUnit enables a unit that the OS provides.
func (b *machineBuilder) enableUnit(name string) {
	b.units[name] = machine.Unit{Name: name, Enabled: true}
}

func (b *machineBuilder) addDropIn(name string, s *iniFile) {
	b.addPublicFile(machine.UnitDir+"/"+name+".d/50-kubekiln.conf", s.serialize())
}

// escapeSpecifiers escapes text for a setting that takes a single path.
func escapeSpecifiers(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// quoteValue encodes text as one item of a list setting, such as ReadWritePaths.
func quoteValue(text string) string {
	isUnquotedRune := func(r rune) bool { return r > ' ' && r < 0x7f && !strings.ContainsRune(`"'\;#`, r) }
	text = escapeSpecifiers(text)
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isUnquotedRune(r) }) {
		return text
	}
	var b strings.Builder
	b.WriteByte('"')
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		case c < ' ' || c == 0x7f:
			fmt.Fprintf(&b, `\x%02x`, c)
		default:
			b.WriteByte(c)
		}
	}
	b.WriteByte('"')
	return b.String()
}

// escapeExecArgument encodes text as one argument of an Exec line, where $ must also be escaped.
func escapeExecArgument(text string) string { return quoteValue(strings.ReplaceAll(text, "$", "$$")) }

// joinExecLine joins binary and arguments, which must already be escaped, one per line.
func joinExecLine(binary string, arguments ...string) string {
	return strings.Join(append([]string{binary}, arguments...), " \\\n  ")
}

// environmentEscapes covers the characters that are special between double quotes in an EnvironmentFile.
var environmentEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$", `\$`)

func renderEnvironmentFile(variables map[string]string) []byte {
	var data []byte
	for _, name := range sortedKeys(variables) {
		data = fmt.Appendf(data, "%s=\"%s\"\n", name, environmentEscapes.Replace(variables[name]))
	}
	return data
}
