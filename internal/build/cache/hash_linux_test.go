package cache

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestWriteInvalidatesCachedHash(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	defer func(before time.Duration) { minCacheableAge = before }(minCacheableAge)
	minCacheableAge = 20 * time.Millisecond
	path := filepath.Join(t.TempDir(), "binary")
	for _, content := range []string{"one", "two"} {
		// The size and the modification time are the same both times.
		if os.WriteFile(path, []byte(content), 0o600) != nil || os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)) != nil {
			t.Fatal("cannot write the file or set its timestamps")
		}
		time.Sleep(minCacheableAge)
		for range 2 {
			if sum, err := HashFile(path); err != nil || sum != fmt.Sprintf("%x", sha256.Sum256([]byte(content))) {
				t.Errorf("content %q: got hash %s and error %v, expected its SHA-256", content, sum, err)
			}
		}
	}
}
