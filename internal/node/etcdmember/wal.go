package etcdmember

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	firstSegment = "0000000000000000-0000000000000000.wal"
	// A new WAL starts with three records: a checksum, the member's IDs and an empty snapshot.
	preambleRecords = 3
)

func (m *member) walDir() string  { return filepath.Join(m.memberDir(), "wal") }
func (m *member) snapDir() string { return filepath.Join(m.memberDir(), "snap") }

// hasWALEntries reports whether etcd's write-ahead log contains an entry or a vote.
func (m *member) hasWALEntries() (bool, error) {
	files, err := os.ReadDir(m.walDir())
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return false, fmt.Errorf("read etcd's write-ahead log: %w", err)
	}
	for _, file := range files {
		if file.Name() != firstSegment && strings.HasSuffix(file.Name(), ".wal") {
			return true, nil
		}
	}
	f, err := os.Open(filepath.Join(m.walDir(), firstSegment))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read etcd's write-ahead log: %w", err)
	}
	defer f.Close()
	// A record is its length in the low 56 bits of a word, then that many bytes, padded to a word.
	var offset int64
	for i := range preambleRecords + 1 {
		var word [8]byte
		if _, err := f.ReadAt(word[:], offset); err != nil && !errors.Is(err, io.EOF) {
			return false, fmt.Errorf("read etcd's write-ahead log: %w", err)
		}
		length := int64(binary.LittleEndian.Uint64(word[:]) & (1<<56 - 1))
		if length == 0 {
			// etcd writes the preamble atomically. A WAL without it is corrupt, and must not be treated as empty.
			return i < preambleRecords, nil
		}
		offset += 8 + (length+7)&^7
	}
	return true, nil
}

// removeEmptyWAL removes the WAL and the database if etcd lost power before it wrote its first entry. etcd would treat
// an empty WAL as that of a running cluster with no members, and cannot open a partially initialized database.
func (m *member) removeEmptyWAL() error {
	diskState, err := m.loadBootstrapState()
	if err != nil {
		return err
	}
	neverStarted := diskState.Bootstrap == nil && diskState.ID == 0
	if hasWALEntries, err := m.hasWALEntries(); hasWALEntries || diskState.Served || neverStarted || err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(m.walDir()), os.RemoveAll(m.snapDir()))
}
