package localcluster

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

func TestIsFatalLine(t *testing.T) {
	for line, expected := range map[string]bool{
		console.Sprintf(console.Stopped, "no disk matches"):              true,
		"kubekiln: stopped: a line of a node that predates the codes":    true,
		"[ 1.5] Kernel panic - not syncing":                              true,
		"You are in emergency mode.":                                     true,
		console.Sprintf(console.UnitFailed, "etcd.service failed"):       false,
		console.Sprintf(console.UnitLog, "  kubekiln: stopped: a quote"): false,
		"systemd[1]: etcd.service stopped: [stopped]":                    false,
	} {
		if actual := IsFatalLine(line); actual != expected {
			t.Errorf("IsFatalLine(%q) = %t, expected %t", line, actual, expected)
		}
	}
}
