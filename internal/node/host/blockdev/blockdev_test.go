package blockdev

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestListReadsDriverSpecificAttributes(t *testing.T) {
	root, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range map[string]string{
		"loop0/size": "8", "nvme0c0n1/size": "8", "nvme0c0n1/hidden": "1", "nvme0c0n1/device/model": "", "sdb/size": "0", "sdb/device/model": "reader",
		"nvme0n1/size": "8\n", "nvme0n1/device/serial": "N1  \n", "nvme0n1/device/model": "Fast 1  \n", "nvme0n1/queue/logical_block_size": "4096\n",
		"sda/size": "2", "sda/device/vpd_pg80": "\x00\x80\x00\x20  S1", "sda/removable": "1\n", "sda/sda1/partition": "1",
		"sr0/size": "4", "sr0/device/model": "DVD",
		"vda/size": "6", "vda/serial": "V1", "vda/device/vendor": "",
	} {
		tree["sys/block/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	testutil.NoError(t, os.CopyFS(root, tree))
	dev := func(name string) string { return filepath.Join(root, "dev", name) }
	expected := []Disk{
		{Path: dev("nvme0n1"), Size: 4096, SectorSize: 4096, Model: "Fast 1", Serial: "N1"},
		{Path: dev("sda"), Size: 1024, Serial: "S1", Removable: true, Partitioned: true},
		{Path: dev("sr0"), Size: 2048, Model: "DVD", ReadOnly: true},
		{Path: dev("vda"), Size: 3072, Serial: "V1"},
	}
	if actual, err := List(root); err != nil || !slices.Equal(actual, expected) {
		t.Errorf("got %+v, %v; expected %+v", actual, err, expected)
	}
	actual := []string{expected[0].PartitionPath(5), expected[1].PartitionPath(5)}
	if !slices.Equal(actual, []string{dev("nvme0n1p5"), dev("sda5")}) {
		t.Errorf("got partition paths %q, expected nvme0n1p5 and sda5", actual)
	}
}

func TestMatchesRequiresEverySetField(t *testing.T) {
	disk := Disk{Path: "/dev/sda", Size: 100, Model: "SSD (2.5) X", Serial: "S1"}
	for match, expected := range map[cluster.DiskMatch]bool{
		{}: true, {Model: "SSD (2.5)*"}: true, {Model: "*X", Serial: "S1", Size: cluster.SizeMatch{Min: 100, Max: 100}}: true,
		{Model: "SSD"}: false, {Model: "SSD.(2.5)*"}: false, {Model: "*", Serial: "S"}: false,
		{Size: cluster.SizeMatch{Min: 101}}: false, {Size: cluster.SizeMatch{Max: 99}}: false, {Path: "/no/such/disk"}: false,
	} {
		if actual := disk.Matches(match); actual != expected {
			t.Errorf("%+v: got %t, expected %t", match, actual, expected)
		}
	}
}
