package initrd

import (
	"slices"
	"testing"
)

func TestModuleIndexResolvesNamesAndAliases(t *testing.T) {
	index := parseModules(
		"kernel/md/dm-verity.ko: kernel/md/dm-bufio.ko.xz kernel/md/dm-mod.ko\nkernel/fs/ext4.ko:\nkernel/ata/ahci.ko.xz:\n",
		"# Aliases\nalias pci:v*d*bc01sc06i0[1-2]* ahci\nalias crypto-crc32c crc32c_generic\n",
		"# Soft dependencies\nsoftdep ext4 pre: crypto-crc32c post: later\nsoftdep absent pre: x\n")
	for name, test := range map[string]struct{ actual, expected []string }{
		"dependencies":      {index.modules["dm_verity"].dependencies, []string{"dm_bufio", "dm_mod"}},
		"soft dependencies": {index.modules["ext4"].softDependencies, []string{"crypto-crc32c"}},
		"name":              {index.resolveModules("ext4"), []string{"ext4"}},
		"device":            {index.resolveModules("pci:v00008086d00002922bc01sc06i01"), []string{"ahci"}},
		"unknown":           {index.resolveModules("pci:v00008086d00002922bc02sc00i00"), nil},
	} {
		if !slices.Equal(test.actual, test.expected) {
			t.Errorf("%s: got %q, expected %q", name, test.actual, test.expected)
		}
	}
}
