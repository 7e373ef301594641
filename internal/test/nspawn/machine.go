//go:build linux

// Package nspawn boots Ignition configs in containers: real Ignition, systemd, etcd, Kubernetes and pods on the host's kernel,
// in seconds. As on the kubekiln image, all binaries are preinstalled and only /var persists. A machine shares the host's
// clock and page cache. Tests that use this package require root.
package nspawn

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

//go:embed host.sh
var hostScript string

const commandTimeout = time.Hour

// Machine is one container. Its fields are read at each Start.
type Machine struct {
	// Name is used in logs only. It is not passed to the machine.
	Name string
	// Config is the path of its Ignition config.
	Config string
	MAC    string
	// BinaryDir is a directory with the layout of binaries.Dir and the binaries of another release. Default: binaries.Dir.
	BinaryDir string
	// CommandDir is the directory of its kubekiln-node. Default: binaries.BuildCommands.
	CommandDir string
	// Addresses and Gateways emulate DHCP. If Addresses is empty, the config must configure the network.
	Addresses []netip.Prefix
	Gateways  []netip.Addr
	// Host is its network namespace while it runs, and nil otherwise.
	*netns.Host

	t           testing.TB
	segment     *netns.Segment
	dir, logDir string
	machineID   string
	cgroups     []string
	nspawn      *exec.Cmd
}

// New returns a powered-off machine with a blank disk. The machine appends its console output to NAME.console in logDir, and
// its journal to NAME.journal when its disk is wiped.
func New(t testing.TB, segment *netns.Segment, logDir, name string) *Machine {
	t.Helper()
	m := &Machine{Name: name, t: t, segment: segment, dir: t.TempDir(), logDir: logDir}
	createLayer(t, filepath.Join(m.dir, "layer"))
	t.Cleanup(m.WipeDisk)
	return m
}

// Start powers the machine on, and does not wait for the boot.
func (m *Machine) Start() {
	m.t.Helper()
	if m.nspawn != nil {
		m.t.Fatalf("machine %s is already running", m.Name)
	}
	if m.machineID == "" {
		m.machineID = fmt.Sprintf("%x", rand.Text()[:16])
		testutil.NoError(m.t, os.MkdirAll(m.Path("/var/log/journal"), 0o755))
	}
	m.writeNetworkConfig()
	var err error
	m.cgroups, err = createCgroups("kubekiln-" + rand.Text()[:8])
	testutil.NoError(m.t, err)
	console := m.openLog(".console")
	defer console.Close()

	m.Host = m.segment.AddHost(m.MAC)
	// When unshare or the test process exits, every process in the new PID namespace is killed.
	cmd := m.Host.Command("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", hostScript, "sh",
		"--uuid", m.machineID, "--machine", "localhost",
		"--bind-ro", cmp.Or(m.BinaryDir, binaries.Dir(m.t))+":"+labMount, "--bind-ro", cmp.Or(m.CommandDir, binaries.BuildCommands(m.t))+":"+commandsMount)
	cmd.Env = append(os.Environ(), "DIR="+m.dir, "CONFIG="+m.Config, "IGNITION="+debian.Ignition,
		"LAYERS="+filepath.Join(m.dir, "layer")+":"+debian.Root(m.t), "CGROUPS="+strings.Join(m.cgroups, " "))
	cmd.Stdout, cmd.Stderr = console, console
	testutil.NoError(m.t, cmd.Start())
	m.nspawn = cmd
}

func (m *Machine) writeNetworkConfig() {
	path := filepath.Join(m.dir, "layer/etc/systemd/network/00-lab.network")
	if len(m.Addresses) == 0 {
		testutil.NoError(m.t, os.RemoveAll(path))
		return
	}
	text := "[Match]\nName=eth0\n[Network]\nIPv6AcceptRA=no\nKeepConfiguration=yes\n"
	for _, address := range m.Addresses {
		text += "Address=" + address.String() + "\n"
	}
	for _, gateway := range m.Gateways {
		text += "Gateway=" + gateway.String() + "\n"
	}
	testutil.WriteFile(m.t, path, text, 0o644)
}

// PowerOff kills all processes of the machines simultaneously, without a shutdown. A machine may already be powered off.
func PowerOff(machines ...*Machine) {
	for _, m := range machines {
		if m.nspawn != nil {
			testutil.NoError(m.t, m.nspawn.Process.Kill())
		}
	}
	for _, m := range machines {
		if m.nspawn != nil {
			_ = m.nspawn.Wait() // The error only reports the kill signal.
			m.Remove()
			m.nspawn, m.Host = nil, nil
		}
		m.retryWithTimeout(func() error { return removeCgroups(m.cgroups) })
	}
}

// WipeDisk powers the machine off and erases its disk.
func (m *Machine) WipeDisk() {
	m.t.Helper()
	PowerOff(m)
	if m.machineID != "" {
		journal := m.openLog(".journal")
		defer journal.Close()
		fmt.Fprint(journal, m.Journal())
	}
	m.machineID = ""
	testutil.NoError(m.t, os.RemoveAll(m.Path("/var")))
}

// Path returns the host path of a path under the machine's /var.
func (m *Machine) Path(path string) string { return filepath.Join(m.dir, path) }

// Console returns the machine's console output from all boots.
func (m *Machine) Console() string {
	m.t.Helper()
	return testutil.ReadFile(m.t, filepath.Join(m.logDir, m.Name+".console"))
}

// Journal returns the journal on the machine's disk, filtered by the journalctl arguments args.
func (m *Machine) Journal(args ...string) string {
	// journalctl fails on a missing or truncated journal, after printing the readable entries.
	args = append([]string{"journalctl", "--directory", m.Path("/var/log/journal"), "--output", "short-precise"}, args...)
	out, _ := command.Run(context.Background(), commandTimeout, args, func(cmd *exec.Cmd) { cmd.Stderr = cmd.Stdout })
	return out
}

// Command returns a command that runs as root in the machine.
func (m *Machine) Command(name string, args ...string) *exec.Cmd {
	m.t.Helper()
	var pid string
	m.retryWithTimeout(func() error {
		pid = strconv.Itoa(m.nspawn.Process.Pid)
		for _, child := range []string{"systemd-nspawn", "systemd"} {
			out, err := command.Run(context.Background(), commandTimeout, []string{"pgrep", "--parent", pid, "--exact", child})
			if err != nil {
				return fmt.Errorf("machine %s has no %s process: %w\n%s", m.Name, child, err, m.Console())
			}
			pid = strings.TrimSpace(out)
		}
		return nil
	})
	cmd := exec.Command("nsenter", append([]string{"--target", pid, "--all", "--root", "--wd", "--", name}, args...)...)
	cmd.Env = []string{"PATH=/opt/bin:/usr/sbin:/usr/bin"}
	return cmd
}

// Run runs a shell script as root in the machine and returns its output. It fails the test if the script fails.
func (m *Machine) Run(script string) string {
	m.t.Helper()
	shell := m.Command("sh", "-ec", script)
	out, err := command.Run(context.Background(), commandTimeout, shell.Args, func(cmd *exec.Cmd) { cmd.Env, cmd.Stderr = shell.Env, cmd.Stdout })
	if err != nil {
		m.t.Fatalf("on %s: %v", m.Name, err)
	}
	return out
}

func (m *Machine) openLog(suffix string) *os.File {
	m.t.Helper()
	f, err := os.OpenFile(filepath.Join(m.logDir, m.Name+suffix), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	testutil.NoError(m.t, err)
	return f
}

func (m *Machine) retryWithTimeout(operation func() error) {
	m.t.Helper()
	// The test's context has already ended when a cleanup powers the machine off.
	policy := retry.Policy{Backoff: retry.Constant(50 * time.Millisecond), Timeout: time.Minute}
	testutil.NoError(m.t, policy.Do(context.Background(), operation))
}
