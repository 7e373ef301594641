//go:build lab

package baseos

import (
	"strings"
	"testing"
)

func TestToolErrorOmitsArgumentsAndEarlyOutput(t *testing.T) {
	_, err := runTool(t.Context(), t.TempDir(), "sh", []string{"-c", "seq 100 199; exit 3", "https://user:hunter2@example.com"})
	if err == nil || !strings.HasPrefix(err.Error(), "sh: exit status 3\n175\n") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, expected the exit status and only the last %d lines", err, maxErrorLineCount)
	}
}
