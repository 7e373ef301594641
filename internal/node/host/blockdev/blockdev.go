// Package blockdev lists a machine's disks and selects among them with the cluster file's disk matches.
package blockdev

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
)

// Disk is a physical or virtual drive, as opposed to a partition.
type Disk struct {
	// Path is the device file.
	Path             string
	Size, SectorSize int64
	Model, Serial    string
	// Removable is set for removable media such as USB drives. ReadOnly is set for write-protected and optical drives.
	Removable, ReadOnly bool
	Partitioned         bool
}

// List returns the drives that contain a medium. root is the directory that contains sys and dev: "/" on a node.
func List(root string) ([]Disk, error) {
	dir := filepath.Join(root, "sys/block")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("list the disks: %w", err)
	}
	var disks []Disk
	for _, entry := range entries {
		name := entry.Name()
		// Drivers differ in which attributes they have, so a missing one is empty.
		readAttribute := func(attribute string) string {
			data, _ := os.ReadFile(filepath.Join(dir, name, attribute))
			return string(data)
		}
		readText := func(attribute string) string { return strings.TrimSpace(readAttribute(attribute)) }
		readNumber := func(attribute string) int64 {
			n, _ := strconv.ParseInt(readText(attribute), 10, 64)
			return n
		}
		// Loop, RAID and mapped devices have no device link. The paths to a shared NVMe drive are hidden.
		if _, err := os.Stat(filepath.Join(dir, name, "device")); err != nil || readNumber("size") == 0 || readNumber("hidden") == 1 {
			continue
		}
		partitions, _ := filepath.Glob(filepath.Join(dir, name, "*", "partition"))
		page := readAttribute("device/vpd_pg80") // SCSI's serial number, after a four-byte header.
		disks = append(disks, Disk{
			Path:        filepath.Join(root, "dev", name),
			Size:        readNumber("size") * 512,
			SectorSize:  readNumber("queue/logical_block_size"),
			Model:       readText("device/model"),
			Serial:      cmp.Or(readText("serial"), readText("device/serial"), strings.Trim(page[min(4, len(page)):], " \x00")),
			Removable:   readNumber("removable") == 1,
			ReadOnly:    readNumber("ro") == 1 || strings.HasPrefix(name, "sr"),
			Partitioned: len(partitions) > 0,
		})
	}
	return disks, nil
}

// Matches reports whether the disk satisfies every field of m that is set.
func (d Disk) Matches(m cluster.DiskMatch) bool {
	if m.Path != "" {
		if path, err := filepath.EvalSymlinks(m.Path); err != nil || path != d.Path {
			return false
		}
	}
	model := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(m.Model), `\*`, ".*") + "$")
	return (m.Model == "" || model.MatchString(d.Model)) &&
		(m.Serial == "" || m.Serial == d.Serial) &&
		d.Size >= m.Size.Min && (m.Size.Max == 0 || d.Size <= m.Size.Max)
}

// Select returns the single disk that matches m. Otherwise it returns a *MatchError that lists the disks.
func Select(disks []Disk, m cluster.DiskMatch) (Disk, error) {
	matching := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return !d.Matches(m) })
	if len(matching) != 1 {
		return Disk{}, &MatchError{MatchCount: len(matching), Disks: disks}
	}
	return matching[0], nil
}

// MatchError reports that no disk matches, or that several do.
type MatchError struct {
	MatchCount int
	Disks      []Disk
}

func (e *MatchError) Error() string {
	if e.MatchCount == 0 {
		return "no disk matches. " + Describe(e.Disks)
	}
	return fmt.Sprintf("%d disks match, expected 1; select one by serial, model or size. %s", e.MatchCount, Describe(e.Disks))
}

// Describe formats one line per disk, with the attributes that a match can specify.
func Describe(disks []Disk) string {
	if len(disks) == 0 {
		return "The machine has no disk to write to."
	}
	text := "The disks are:"
	for _, d := range disks {
		text += fmt.Sprintf("\n  %s  size %.1fGB  model %q  serial %q", d.Path, float64(d.Size)/1e9, d.Model, d.Serial)
	}
	return text
}

// EdgeSize is the number of bytes at each end of a disk that must be zero for the disk to be blank.
const EdgeSize = 1 << 20

// IsBlank reports whether both ends of disk contain only zeros. Partition tables, filesystems, RAID and LVM all store their
// signatures at one end, and an unknown format is assumed to do the same.
func IsBlank(disk extent.Map) (bool, error) {
	edgeSize := min(EdgeSize, disk.Size)
	ends, err := extent.Concat(disk.Slice(0, edgeSize), disk.Slice(disk.Size-edgeSize, edgeSize)).ReadAll()
	return err == nil && bytes.Equal(ends, make([]byte, len(ends))), err
}

// Device is an open disk.
type Device struct {
	*os.File
	Content extent.Map
}

// Open opens the disk with flag, os.O_RDONLY or os.O_RDWR.
func (d Disk) Open(flag int) (*Device, error) {
	f, err := os.OpenFile(d.Path, flag, 0)
	if err != nil {
		return nil, err
	}
	return &Device{f, extent.FromSection(f, 0, d.Size)}, nil
}

// PartitionPath returns the device file of a partition: sda1, but nvme0n1p1.
func (d Disk) PartitionPath(number int) string {
	if last := d.Path[len(d.Path)-1]; last >= '0' && last <= '9' {
		return fmt.Sprintf("%sp%d", d.Path, number)
	}
	return fmt.Sprintf("%s%d", d.Path, number)
}
