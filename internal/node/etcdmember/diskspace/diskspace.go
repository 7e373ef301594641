// Package diskspace reports the capacity of a filesystem.
package diskspace

// Stats describes the filesystem that contains a path. Sizes are in bytes.
type Stats struct {
	Device uint64
	Total  int64
	// Available excludes the blocks that are reserved for root, which etcd's user cannot use.
	Available int64
}
