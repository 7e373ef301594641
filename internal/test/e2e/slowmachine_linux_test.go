//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const slowMachineCluster = `
name: slow
kubernetes: 1.37.2
controlPlane: {schedulable: true}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

func TestSlowMachine(t *testing.T) {
	const bootLimit = 15 * time.Minute
	c := newCluster(t, slowMachineCluster)
	c.RunKubekiln("base", c.File)

	core := strconv.Itoa(findLastAllowedCore(t))
	busyLoop := exec.CommandContext(c.Ctx, "taskset", "--cpu-list", core, "sh", "-c", "while :; do :; done")
	c.Must(busyLoop.Start())
	t.Cleanup(func() { _ = busyLoop.Wait() }) // The end of the test kills it.

	logDirectory := t.TempDir()
	try := c.NewCommand("try", c.File, "--check", "--accel", "tcg", "--timeout", bootLimit.String(), "--logs", logDirectory)
	pinned := c.newProcess("taskset", append([]string{"--cpu-list", core}, try.Args...)...)
	var stderr strings.Builder
	pinned.Stderr = &stderr
	started := time.Now()
	err := pinned.Run()
	c.Logf("try ended after %.0f s:\n%s", time.Since(started).Seconds(), &stderr)
	if c.Must(err); !strings.Contains(stderr.String(), "A pod ran on cp1.") {
		t.Error("try did not report a running pod")
	}
	// Every service of the node prints this event when it exits abnormally, before it restarts. Only the log has the codes.
	failedUnit := regexp.MustCompile(testutil.EventPattern(console.UnitFailed))
	for _, line := range failedUnit.FindAllString(testutil.ReadFile(t, filepath.Join(logDirectory, "cp1.log")), -1) {
		t.Errorf("got %q, expected no unit to fail", line)
	}
}

func findLastAllowedCore(t *testing.T) (core int) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for remaining := allowed.Count(); remaining > 1 || !allowed.IsSet(core); core++ {
		if allowed.IsSet(core) {
			remaining--
		}
	}
	return core
}
