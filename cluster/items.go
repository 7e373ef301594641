package cluster

import (
	"cmp"
	"strings"
)

func (v *Volume) finalize(*loader, string) { v.MountPath = cmp.Or(v.MountPath, v.HostPath) }

func (f *MachineFile) finalize(l *loader, field string) {
	if f.Content != "" && f.Source.Path != "" {
		l.errorf(field+".source", "a file has content or a source, and this has both; keep one")
	}
}

func (u *Unit) finalize(l *loader, field string) {
	for line := range strings.Lines(u.Content) {
		if line = strings.TrimSpace(line); line != "" && !strings.ContainsAny(line[:1], "#;") {
			if line[0] != '[' || !strings.HasSuffix(line, "]") || strings.Contains(u.Content, "\x00") {
				l.errorf(field+".content", "is not a systemd unit; start it with a section such as [Service], in a block after content: |")
			}
			return
		}
	}
}

func (m *Manifest) finalize(l *loader, field string) {
	for _, f := range m.Files {
		l.checkContent(field, f, checkManifest)
	}
}

func (d *Disk) finalize(l *loader, field string) {
	switch {
	case (d.Mount == "") == (d.VolumeGroup == ""):
		l.errorf(field, "a disk is either mounted or joins a volume group; specify one of mount and volumeGroup")
	case d.Mount != "" && !isUnderDirectory(d.Mount, "/var"):
		l.errorf(field+".mount", "%s is not under /var; choose a directory such as /var/lib/data", d.Mount)
	}
}

func (r *Registry) finalize(l *loader, field string) {
	if (r.Username == "") != (r.Password == "") {
		l.errorf(field, "credentials require both username and password; set both or neither")
	}
	l.checkContent(field+".ca", r.CA, checkCertificates)
	if strings.Contains(r.Username, ":") {
		l.errorf(field+".username", "HTTP basic authentication does not allow a colon in the name; use another account")
	}
}
