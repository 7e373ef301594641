package diskspace

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"
)

func TestStat(t *testing.T) {
	directory := t.TempDir()
	if stats, err := Stat(directory); err != nil || stats.Total <= 0 || stats.Available > stats.Total {
		t.Errorf("got %+v and error %v, expected a positive total that bounds the available bytes", stats, err)
	}
	if _, err := Stat(filepath.Join(directory, "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got error %v, expected %v", err, fs.ErrNotExist)
	}
}
