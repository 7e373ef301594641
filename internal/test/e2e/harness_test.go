//go:build e2e

package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/provision/vnet"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

// testCluster is a cluster file, the real command line, and machines on an isolated network.
// Its methods fail the test instead of returning errors.
type testCluster struct {
	// Dir contains File, the cluster file, and Out, the output directory.
	Dir, File, Out string
	Spec           *cluster.Cluster
	// Kubeconfig is the administrator's, for the API on loopback. It exists once a machine has started.
	Kubeconfig string
	Net        *vnet.Network
	// Ctx is canceled when the test ends, on an interrupt, and when a machine reports a fatal error.
	Ctx context.Context
	// Timeout limits each wait.
	Timeout time.Duration

	t            *testing.T
	localCluster *localcluster.Cluster
	abort        context.CancelCauseFunc
	api          *kube.Client
	created      time.Time

	mu            sync.Mutex
	allowedErrors []*regexp.Regexp
}

// withoutDHCP is an option of newCluster.
func withoutDHCP(o *localcluster.Options) { o.NoDHCP = true }

// withTwoCPUs is an option of newCluster, for machines that do not share the host with other VMs.
func withTwoCPUs(o *localcluster.Options) { o.CPUs = 2 }

func newCluster(t *testing.T, text string, options ...func(*localcluster.Options)) *testCluster {
	t.Helper()
	dir := t.TempDir()
	c := &testCluster{
		Dir: dir, File: filepath.Join(dir, "cluster.yaml"), Out: filepath.Join(dir, "out"), Kubeconfig: filepath.Join(dir, "kubeconfig"),
		Timeout: 20 * time.Minute, t: t, created: time.Now(),
	}
	interruptible, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	t.Cleanup(stop)
	c.Ctx, c.abort = context.WithCancelCause(interruptible)
	c.WriteClusterFile(text)

	o := localcluster.Options{LogDirectory: filepath.Join(binaries.RepositoryRoot(t), "bin", "e2e", t.Name()), OnLine: c.handleConsoleLine}
	for _, option := range options {
		option(&o)
	}
	c.Must(os.RemoveAll(o.LogDirectory))
	var err error
	c.localCluster, err = localcluster.New(c.Spec, o)
	c.Must(err)
	c.Net = c.localCluster.Net
	t.Cleanup(func() {
		err := c.localCluster.Close()
		if t.Failed() {
			for _, m := range c.localCluster.Machines() {
				t.Logf("console tail of %s (the full log is in %s):\n%s", m.Name, o.LogDirectory, m.Console.Tail(40))
			}
		}
		c.Must(err)
	})
	return c
}

// Must fails the test if err is set.
func (c *testCluster) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Logf logs with the time since the cluster was created.
func (c *testCluster) Logf(format string, args ...any) {
	c.t.Helper()
	c.t.Logf("%4.0fs "+format, append([]any{time.Since(c.created).Seconds()}, args...)...)
}

// WriteClusterFile replaces the cluster file. Binaries come from the lab unless the text has an artifacts key.
func (c *testCluster) WriteClusterFile(text string) {
	c.t.Helper()
	if !strings.Contains("\n"+text, "\nartifacts:") {
		text += "\nartifacts:\n  directory: " + binaries.Dir(c.t) + "\n"
	}
	c.Must(os.WriteFile(c.File, []byte(text), 0o600))
	var err error
	c.Spec, err = cluster.Load(c.File)
	c.Must(err)
}

// NewCommand returns a kubekiln command that runs in Dir.
func (c *testCluster) NewCommand(args ...string) *exec.Cmd {
	c.t.Helper()
	return c.newProcess(filepath.Join(binaries.BuildCommands(c.t), "kubekiln"), args...)
}

// RunKubekiln runs kubekiln and returns its standard output.
func (c *testCluster) RunKubekiln(args ...string) string {
	c.t.Helper()
	return c.runCommand(c.NewCommand(args...))
}

// RunKubectl runs kubectl as the administrator and returns its standard output.
func (c *testCluster) RunKubectl(args ...string) string {
	c.t.Helper()
	return c.runCommand(c.newProcess(filepath.Join(binaries.Dir(c.t), "kubectl"), args...))
}

func (c *testCluster) newProcess(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.Ctx, path, args...)
	cmd.Dir, cmd.WaitDelay = c.Dir, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, ".kube"),
		"PATH="+binaries.Dir(c.t)+string(os.PathListSeparator)+os.Getenv("PATH"))
	return cmd
}

func (c *testCluster) runCommand(cmd *exec.Cmd) string {
	c.t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s%s", cmd, errors.Join(err, context.Cause(c.Ctx)), out, &stderr)
	}
	return string(out)
}

// AllowFatalError prevents fatal-error console lines that match pattern from aborting the test.
func (c *testCluster) AllowFatalError(pattern string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowedErrors = append(c.allowedErrors, regexp.MustCompile(pattern))
}

func (c *testCluster) handleConsoleLine(vm *qemu.VM, line string) {
	if event, ok := console.Parse(line); ok {
		c.Logf("%s: %s", vm.Name, localcluster.FormatEvent(event))
	}
	if !localcluster.IsFatalLine(line) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pattern := range c.allowedErrors {
		if pattern.MatchString(line) {
			return
		}
	}
	// The lines that follow often contain the reason.
	time.AfterFunc(2*time.Second, func() { c.abort(errors.New(vm.Name + " reported a fatal error: " + line)) })
}

// waitWithTimeout calls wait with a context that expires after Timeout, and fails the test on an error.
func (c *testCluster) waitWithTimeout(description string, wait func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.Ctx, c.Timeout)
	defer cancel()
	if err := wait(ctx); err != nil {
		c.t.Fatalf("waiting for %s: %v", description, err)
	}
	c.Logf("ok: %s", description)
}

// WaitUntil polls until check returns nil.
func (c *testCluster) WaitUntil(description string, check func() error) {
	c.t.Helper()
	c.waitWithTimeout(description, func(ctx context.Context) error { return localcluster.Poll(ctx, check) })
}
