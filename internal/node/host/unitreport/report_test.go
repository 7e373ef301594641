package unitreport

import (
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

var failedExit = Exit{Unit: "etcd.service", Result: "exit-code", Code: "exited", Status: "1", Invocation: strings.Repeat("0", 32)}

func TestFormatReportIncludesCause(t *testing.T) {
	const head = "kubekiln: etcd.service failed (exit-code exited 1) [unit.failed]\n"
	for journal, expected := range map[string]string{
		"":                          head,
		"a\nb\n\nc\nError: no\n":    head + "kubekiln:   b [unit.log]\nkubekiln:   c [unit.log]\nkubekiln:   Error: no [unit.log]\n",
		"a\npanic: boom\nb\nc\nd\n": head + "kubekiln:   panic: boom [unit.log]\nkubekiln:   b [unit.log]\nkubekiln:   c [unit.log]\n",
		"\x1b[2Jx\r\n":              head + "kubekiln:    [2Jx  [unit.log]\n",
	} {
		if actual := formatReport(failedExit, journal); actual != expected {
			t.Errorf("journal %q: got %q", journal, actual)
		}
	}
}

func TestReadLastReturnsOneLineWithoutCodes(t *testing.T) {
	root := host.Root(t.TempDir())
	testutil.NoError(t, root.WriteText(reportDir+"/"+failedExit.Unit, formatReport(failedExit, "a\nb\n")))
	for unit, expected := range map[string]string{failedExit.Unit: "etcd.service failed (exit-code exited 1) | a | b", "kubelet.service": ""} {
		if actual := ReadLast(root, unit); actual != expected {
			t.Errorf("%s: got %q, expected %q", unit, actual, expected)
		}
	}
}

func TestRedactLineMasksSecrets(t *testing.T) {
	for _, line := range []string{
		"proxyconnect http://robot:p@ss-hunter2@proxy:3128 refused",
		`Put "https://backup.example.com/a?sig=hunter2": EOF`,
		"invalid bearer abcdef.hunter2hunter2xy",
		`password: "a hunter2"`,
		`{"token":"hunter2"}`,
		"--client-secret=hunter2",
		"Authorization: Bearer hunter2",
		"MHcCAQEEIhunter2AAAAAAAAAAAAAAAA/AAAAAAAAAAAAAAAAAAAAAAAoAoGCCqGSM49",
	} {
		if actual := redactLine(line); strings.Contains(actual, "hunter2") {
			t.Errorf("%q contains the secret", actual)
		}
	}
	const harmless = `Error: open /etc/kubernetes/pki/apiserver/some/long/directory/of/keys/server.key: permission denied (https://192.0.2.11:2379)`
	if actual := redactLine(harmless); actual != harmless {
		t.Errorf("got %q", actual)
	}
}

func TestReportsAreRateLimitedPerUnit(t *testing.T) {
	t.Setenv("PATH", "")
	root := host.Root(t.TempDir())
	other := failedExit
	other.Unit = "kubelet.service"
	for i, c := range []struct {
		exit     Exit
		expected bool
	}{{Exit{Unit: failedExit.Unit, Result: "success"}, false}, {failedExit, true}, {failedExit, false}, {other, true}} {
		if text, err := RecordFailure(t.Context(), root, c.exit); err != nil || strings.Contains(text, c.exit.Unit) != c.expected {
			t.Errorf("exit %d: got %q, %v", i, text, err)
		}
	}
}
