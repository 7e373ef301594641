package gzip

import (
	"strings"
	"testing"
)

func TestDecompressIsBounded(t *testing.T) {
	member := string(Compress(make([]byte, 1<<20)))
	if data, err := Decompress([]byte(member)); err != nil || len(data) != 1<<20 {
		t.Errorf("got %d bytes and error %v, expected 1 MiB", len(data), err)
	}
	if _, err := Decompress([]byte(strings.Repeat(member, MaxSize>>20+1))); err == nil || !strings.Contains(err.Error(), "more than 64 MiB") {
		t.Errorf("got %v, expected a size limit error", err)
	}
}
