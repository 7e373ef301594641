// Package sample provides test machines whose content is hard to serialize.
package sample

import (
	"fmt"
	"io/fs"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/machine"
)

// EdgeCaseTexts lists texts that YAML 1.1, URLs, JSON or a shell are likely to alter.
var EdgeCaseTexts = []string{
	"", "52:54:00:12:34:56", "1:30", "no", "Off", "y", "~", "null", "=", "<<", "010", "0x1f", "1_000", "1.10", ".inf",
	"2027-01-02", "- a", "--", "a: b", "a #b", "[x]", "{{ v1 }}", "*a", "&a", "!!str", "%", "%41 + ?#", "$HOME `id` 'q' \"q\" \\",
	"line\n", "two\nlines", "\nblank first\n", "  indented\nnot\n", "\ttab\n", "a\n\tb\n", "trailing \nspace \n", "blank last\n\n\n",
	"crlf\r\n", "---\n...\n", "nul\x00", "\u0085\u2028\ufeff\n", "héllo ☸ 😀\n", "\xff\xfe\x00\x01", "## template: jinja\n",
}

// NewMachine returns a machine with a file of each edge-case text, and a unit of each kind.
func NewMachine() *machine.Machine {
	m := &machine.Machine{
		Hostname: "cp1.example.com",
		Files:    []machine.File{{Path: "/etc/hostname", Content: []byte("cp1.example.com\n"), Mode: 0o644}},
		Units: []machine.Unit{
			{Name: "bare.service", Content: "[Service]\nExecStart=/bin/true\n", Enabled: true},
			{Name: "hidden.service", Masked: true},
			{Name: "idle.service", Content: "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"},
			{Name: "ssh.service", Enabled: true},
			{Name: "tick.timer", Content: "[Timer]\nOnBootSec=1\n[Install]\nWantedBy=timers.target\nAlias=tock.timer\n", Enabled: true},
		},
		Users: []machine.User{{Name: "core", SSHKeys: []string{
			"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA a: #comment",
		}}},
	}
	for i, content := range EdgeCaseTexts {
		m.Files = append(m.Files, machine.File{Path: fmt.Sprintf("/etc/sample/%02d", i), Content: []byte(content), Mode: 0o644})
	}
	m.Files = append(m.Files,
		machine.File{Path: "/opt/sample/run", Content: []byte("#!/bin/sh\n"), Mode: 0o755},
		machine.File{Path: "/var/sample/key", Content: []byte("secret\n"), Mode: 0o600, Owner: machine.Owner{UID: 888, GID: 889}},
	)
	return m
}

// NewMachineGenerator returns a generator of machines with arbitrary file content.
func NewMachineGenerator() *rapid.Generator[*machine.Machine] {
	piece := rapid.OneOf(rapid.SampledFrom(EdgeCaseTexts), rapid.String(), rapid.SampledFrom([]string{"\n", " ", "\t"}))
	return rapid.Custom(func(t *rapid.T) *machine.Machine {
		m := &machine.Machine{}
		for i := range rapid.IntRange(1, 4).Draw(t, "files") {
			f := machine.File{
				Path:    fmt.Sprintf("/etc/%d%s", i, rapid.StringMatching(`[a-z0-9._+@-]{0,6}`).Draw(t, "name")),
				Content: []byte{},
				Mode:    fs.FileMode(rapid.IntRange(0, 0o777).Draw(t, "mode")),
				Owner:   machine.Owner{UID: rapid.IntRange(0, 2).Draw(t, "uid"), GID: rapid.IntRange(0, 2).Draw(t, "gid")},
			}
			for _, s := range rapid.SliceOfN(piece, 0, 4).Draw(t, "content") {
				f.Content = append(f.Content, s...)
			}
			m.Files = append(m.Files, f)
		}
		return m
	})
}

// FormatMachine returns the fields of m that user data encodes, as text to compare.
func FormatMachine(m *machine.Machine) string {
	text := fmt.Sprintf("%q\n%+v\n%+v\n", m.Hostname, m.Units, m.Users)
	for _, f := range m.Files {
		text += fmt.Sprintf("%s %s %v %q\n", f.Path, f.Mode, f.Owner, f.Content)
	}
	return text
}
