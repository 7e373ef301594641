package inspect

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/images/cpio"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/iso9660"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/images/qcow2"
	"github.com/kubekiln/kubekiln/images/seed"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

func init() {
	formatReaders[".raw"] = newFileReader(func(m extent.Map, r *Report) ([]byte, error) { return readDisk("raw", m, r) })
	formatReaders[".qcow2"] = newFileReader(readQCOW2)
	formatReaders[".iso"] = newFileReader(readISO)
	formatReaders[".tar"] = newFileReader(readBase)
	formatReaders["pxe"] = readPXE
}

func newFileReader(read func(extent.Map, *Report) ([]byte, error)) formatReader {
	return func(path string, r *Report) ([]byte, error) {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		content, err := extent.FromFile(f)
		if err != nil {
			return nil, err
		}
		return read(content, r)
	}
}

func readQCOW2(file extent.Map, r *Report) ([]byte, error) {
	disk, err := qcow2.Open(file)
	if err != nil {
		return nil, err
	}
	return readDisk("qcow2", extent.FromSection(disk, 0, disk.Size()), r)
}

func readISO(iso extent.Map, r *Report) ([]byte, error) {
	volume, err := iso9660.Read(iso)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(volume.Label, seed.Label) {
		return readDisk("iso", iso, r)
	}
	r.Format, r.Entries = "seed", slices.Sorted(maps.Keys(volume.Files))
	return readEmbeddedFile(volume.Files[seed.UserData], seed.UserData)
}

// readDisk describes the slot that a disk or an installer boots.
func readDisk(format string, disk extent.Map, r *Report) ([]byte, error) {
	table, err := layout.ReadTable(disk)
	if err != nil {
		return nil, err
	}
	archive, err := table.ReadActiveSlot(disk)
	if err != nil {
		return nil, err
	}
	r.Format = format
	return r.readSlot(archive)
}

func readBase(file extent.Map, r *Report) ([]byte, error) {
	archive, err := slot.Read(file)
	if err != nil {
		return nil, err
	}
	r.Format = "base"
	return nil, r.describeBase(archive)
}

// readPXE reads the base description from the OS initrd, and the machine description from the node initrd.
func readPXE(dir string, r *Report) (config []byte, err error) {
	r.Format = "pxe"
	for _, name := range []string{pxe.OS, pxe.Node} {
		config, err = newFileReader(func(initrd extent.Map, r *Report) ([]byte, error) {
			content, err := cpio.ReadFirstEntry(initrd)
			if err != nil {
				return nil, err
			}
			archive, err := slot.Read(content)
			if err != nil {
				return nil, err
			}
			if name == pxe.OS {
				return nil, r.describeBase(archive)
			}
			return r.readMachine(archive)
		})(filepath.Join(dir, name), r)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return config, nil
}

func (r *Report) readSlot(archive slot.Archive) ([]byte, error) {
	if err := r.describeBase(archive); err != nil {
		return nil, err
	}
	return r.readMachine(archive)
}

func (r *Report) describeBase(archive slot.Archive) error {
	manifest, err := archive.ReadManifest()
	if err != nil {
		return err
	}
	r.Kubernetes, r.Details = manifest.Kubernetes, map[string]string{"Architecture": manifest.Arch}
	lists := map[string][]string{}
	for _, c := range manifest.Components {
		switch {
		case c.Kind == slot.KindImage:
			lists["Images"] = append(lists["Images"], c.Source)
		case c.Kind == slot.KindBinary:
			lists["Programs"] = append(lists["Programs"], strings.TrimSpace(c.Name+" "+c.Version))
		case c.Name == "systemd" || strings.HasPrefix(c.Name, "linux-image-") || slices.Contains(manifest.Packages, c.Name):
			lists["Debian"] = append(lists["Debian"], c.Name+" "+c.Version)
		}
	}
	for title, list := range lists {
		r.Details[title] = strings.Join(list, ", ")
	}
	return nil
}

func (r *Report) readMachine(archive slot.Archive) ([]byte, error) {
	spec, err := archive.ReadSpec()
	if err != nil {
		return nil, err
	}
	r.Cluster, r.Node, r.Role = spec.Cluster, spec.Name, spec.Role
	r.Details["Kernel arguments"] = redact.FileContent(strings.Join(spec.KernelArgs, " "))
	if !archive.Has(slot.FileConfig) {
		r.Details["Config"] = "none: the machine reads its platform's user data"
		return nil, nil
	}
	return readEmbeddedFile(archive.Get(slot.FileConfig), slot.FileConfig)
}

func readEmbeddedFile(content extent.Map, name string) ([]byte, error) {
	if content.Size == 0 || content.Size > maxUserDataSize {
		return nil, fmt.Errorf("embedded file %s has %d bytes, expected 1 byte to %d MiB", name, content.Size, maxUserDataSize>>20)
	}
	return content.ReadAll()
}
