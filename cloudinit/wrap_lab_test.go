//go:build lab

package cloudinit

import (
	"regexp"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

func TestPointerScriptPrintsNoCredentials(t *testing.T) {
	assignment := regexp.MustCompile(`(?m)^printable_url=.*`).FindString(fetchConfigCommand[3])
	output := binaries.Run(t, "sh", "-c", assignment+`; printf %s "$printable_url"`, "sh", "https://u:p@ss@example.com/a@b?sig=1")
	if expected := "https://example.com/a@b"; output != expected {
		t.Errorf("the printed URL is %q, expected %q", output, expected)
	}
}
