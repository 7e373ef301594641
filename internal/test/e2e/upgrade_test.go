//go:build e2e

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func TestUpgrade(t *testing.T) {
	t.Run("Version", upgradeVersion)
	t.Run("DedicatedEtcd", upgradeDedicatedEtcd)
	t.Run("Rollback", upgradeToBrokenSlots)
	t.Run("PowerCut", upgradeThroughPowerCut)
}

// upgradeRun is a kubekiln upgrade that runs concurrently with the test, and whose output is logged line by line.
type upgradeRun struct {
	c    *testCluster
	cmd  *exec.Cmd
	done chan struct{}
	err  error

	mu     sync.Mutex
	output strings.Builder
}

func (c *testCluster) startUpgrade(cmd *exec.Cmd) *upgradeRun {
	c.t.Helper()
	r := &upgradeRun{c: c, cmd: cmd, done: make(chan struct{})}
	output, err := cmd.StdoutPipe()
	c.Must(err)
	cmd.Stderr = cmd.Stdout
	c.Must(cmd.Start())
	go func() {
		defer close(r.done)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			c.Logf("upgrade: %s", lines.Text())
			r.mu.Lock()
			fmt.Fprintln(&r.output, lines.Text())
			r.mu.Unlock()
		}
		r.err = cmd.Wait()
	}()
	c.t.Cleanup(r.kill)
	return r
}

func (r *upgradeRun) kill() {
	_ = r.cmd.Process.Signal(os.Kill) // It may have ended.
	<-r.done
}

func (r *upgradeRun) hasExited() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *upgradeRun) hasPrinted(pattern string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return regexp.MustCompile(pattern).MatchString(r.output.String())
}

// expectSuccess and expectFailure wait for the exit, and check that the output matches each pattern.
func (r *upgradeRun) expectSuccess(patterns ...string) { r.c.t.Helper(); r.expectExit(true, patterns) }
func (r *upgradeRun) expectFailure(patterns ...string) { r.c.t.Helper(); r.expectExit(false, patterns) }

func (r *upgradeRun) expectExit(shouldSucceed bool, patterns []string) {
	r.c.t.Helper()
	if <-r.done; (r.err == nil) != shouldSucceed {
		r.c.t.Fatalf("the upgrade ended with the error %v (%v)", r.err, r.c.Ctx.Err())
	}
	for _, pattern := range patterns {
		if !r.hasPrinted(pattern) {
			r.c.t.Errorf("the upgrade did not print %q", pattern)
		}
	}
}

// waitUntilStable waits until a node is Ready and schedulable and has reported on this boot, and returns it with that report.
func (c *testCluster) waitUntilStable(name string) (node *corev1.Node, status *slotupdate.Status) {
	c.t.Helper()
	c.WaitUntil(name+" to be Ready and stable", func() (err error) {
		if node, err = c.API().Nodes().Get(c.Ctx, name); err != nil {
			return err
		}
		status = slotupdate.ParseStatus(node.Annotations)
		switch ready, reason := kubeobject.IsNodeReady(node); {
		case !ready:
			return errors.New(reason)
		case status == nil || status.BootID != node.Status.NodeInfo.BootID || status.OnTrial || node.Spec.Unschedulable:
			return fmt.Errorf("it is unschedulable: %v, and reports %+v", node.Spec.Unschedulable, status)
		}
		return nil
	})
	return node, status
}
