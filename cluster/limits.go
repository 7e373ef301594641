package cluster

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits of a cluster file.
const (
	// MaxFileSize is the size of the largest cluster file, in bytes.
	MaxFileSize = 8 << 20
	// MaxNodes is the maximum number of named nodes.
	MaxNodes = 10_000

	maxRoles   = 500
	maxEntries = 400_000
	maxDepth   = 64
	// maxExpanded bounds the file size after alias expansion, where each value, and each item of a
	// comma-separated list, counts as its length plus valueOverhead.
	maxExpanded   = 64 << 20
	valueOverhead = 48
	// maxInherited bounds the entries copied because a role or node adds to an inherited map or list.
	maxInherited = 1_000_000
	// maxIncluded bounds the total size of the files that the cluster file names.
	maxIncluded = 64 << 20
)

// readAtMost reads a file up to one byte past limit, so that the caller can detect an oversized file.
func readAtMost(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, int64(limit)+1))
}

// checkSize runs before parsing, because the tree uses about 170 bytes per value regardless of its
// length. Every key and list item requires one of the YAML indicators that are counted here.
func checkSize(data []byte) error {
	if len(data) > MaxFileSize {
		return fmt.Errorf("is larger than the limit of %d MiB; move long text into files and name them with source", MaxFileSize>>20)
	}
	count := 0
	for i, b := range data {
		switch b {
		case ',', '[', '{':
			count++
		case ':', '-', '?':
			// Whitespace follows, or the first byte of UTF-16 whitespace or of a Unicode line break.
			if i+1 < len(data) && bytes.IndexByte([]byte(" \t\r\n\x00\xc2\xe2"), data[i+1]) >= 0 {
				count++
			}
		}
	}
	if count > maxEntries {
		return fmt.Errorf("has more than the limit of %d keys and list items; list at most %d nodes, "+
			"put what they share in a role, and name long text with source", maxEntries, MaxNodes)
	}
	return nil
}

// checkAliases rejects a tree that is cyclic, too deep or too large after alias expansion.
func (d *document) checkAliases() error {
	budget := maxExpanded
	var walk func(n *yaml.Node, depth int) (offendingNode *yaml.Node)
	walk = func(n *yaml.Node, depth int) *yaml.Node {
		target := resolveAlias(n)
		if budget -= valueOverhead*(1+strings.Count(target.Value, ",")) + len(target.Value); budget < 0 || depth > maxDepth {
			return n
		}
		for _, inner := range target.Content {
			if offendingNode := walk(inner, depth+1); offendingNode != nil {
				if n.Kind == yaml.AliasNode {
					return n
				}
				return offendingNode
			}
		}
		return nil
	}
	if offendingNode := walk(d.root, 0); offendingNode != nil {
		return Problems{d.newProblemAt(offendingNode, "", fmt.Sprintf("with its aliases expanded, it exceeds the limit of "+
			"%d MiB or %d levels; put shared settings under machine or a role", maxExpanded>>20, maxDepth))}
	}
	return nil
}
