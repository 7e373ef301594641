package extent

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestMapMatchesEquivalentByteSlice(t *testing.T) {
	dir := t.TempDir()
	stored := bytes.Repeat([]byte("0123456789"), 10)
	testutil.NoError(t, os.WriteFile(filepath.Join(dir, "source"), stored, 0o600))
	source, err := os.Open(filepath.Join(dir, "source"))
	testutil.NoError(t, err)
	defer source.Close()
	rapid.Check(t, func(t *rapid.T) {
		var m Map
		var expected []byte
		for range rapid.IntRange(0, 6).Draw(t, "parts") {
			from, length := rapid.Int64Range(0, 50).Draw(t, "from"), rapid.Int64Range(0, 50).Draw(t, "length")
			hole := rapid.Int64Range(0, 20).Draw(t, "hole")
			part := FromSection(source, from, length)
			if rapid.Bool().Draw(t, "in memory") {
				part = FromBytes(stored[from : from+length])
			}
			m = Concat(m, Map{Size: hole}, part)
			expected = append(append(expected, make([]byte, hole)...), stored[from:from+length]...)
		}
		from := rapid.Int64Range(0, m.Size).Draw(t, "start")
		to := rapid.Int64Range(from, m.Size).Draw(t, "end")
		m, expected = m.Slice(from, to-from), expected[from:to]

		actual := bytes.Repeat([]byte{0xff}, len(expected)+1)
		if n, err := m.ReadAt(actual, 0); !errors.Is(err, io.EOF) || !bytes.Equal(actual[:n], expected) {
			t.Fatalf("read %q, %v; expected %q", actual[:n], err, expected)
		}
		if sum, err := m.SHA256(t.Context()); err != nil || sum != fmt.Sprintf("%x", sha256.Sum256(expected)) {
			t.Fatalf("got hash %s and error %v, expected %x", sum, err, sha256.Sum256(expected))
		}
		testutil.NoError(t, m.WriteFile(t.Context(), filepath.Join(dir, "copy"), 0o600))
		if actual, err := os.ReadFile(filepath.Join(dir, "copy")); err != nil || !bytes.Equal(actual, expected) {
			t.Fatalf("wrote %q, %v; expected %q", actual, err, expected)
		}
	})
}

func TestWriteFileRejectsTruncatedSource(t *testing.T) {
	m := FromSection(bytes.NewReader([]byte("abc")), 3, 2)
	if err := m.WriteFile(t.Context(), filepath.Join(t.TempDir(), "copy"), 0o600); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, expected io.ErrUnexpectedEOF", err)
	}
}
