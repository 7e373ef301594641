//go:build linux

// Package netns provides test hosts on an isolated Ethernet segment, built from network namespaces. The segment has no link to
// the real network and is destroyed when the test process exits. It requires root and iproute2.
package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/command"
)

// Namespace is a network namespace.
type Namespace struct {
	t    testing.TB
	file *os.File
}

const (
	threadNamespacePath = "/proc/thread-self/ns/net"
	ipTimeout           = 10 * time.Minute
)

// New creates a namespace that has only loopback.
func New(t testing.TB) *Namespace {
	t.Helper()
	ns := createNamespace(t)
	t.Cleanup(func() { ns.file.Close() })
	return ns
}

// createNamespace is New for a caller that closes the file.
func createNamespace(t testing.TB) *Namespace {
	t.Helper()
	ns := &Namespace{t: t}
	err := runOnLockedThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			ns.file, err = os.Open(threadNamespacePath)
		}
		return err
	})
	if err != nil {
		t.Fatalf("create a network namespace: %v", err)
	}
	ns.RunIP("link set lo up")
	return ns
}

// runOnLockedThread runs f on a locked thread, and then restores the thread's network namespace. The thread must not exit, because that
// would kill the commands it has started.
func runOnLockedThread(f func() error) error {
	runtime.LockOSThread()
	original, err := os.Open(threadNamespacePath)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer original.Close()
	err = f()
	if restoreErr := unix.Setns(int(original.Fd()), unix.CLONE_NEWNET); restoreErr != nil {
		return errors.Join(err, restoreErr)
	}
	runtime.UnlockOSThread()
	return err
}

// Do runs f so that the sockets it opens, without another goroutine, belong to the namespace.
func (ns *Namespace) Do(f func() error) error {
	return runOnLockedThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// Dial connects from the namespace to an IP address and port. It rejects host names, because Go would
// resolve them and dial them on other threads.
func (ns *Namespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("dial %s: not an IP address and port", address)
	}
	err = ns.Do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens for TCP on an IP address and port of the namespace, until the test ends.
func (ns *Namespace) Listen(address string) (listener net.Listener) {
	ns.t.Helper()
	if err := ns.Do(func() (err error) { listener, err = net.Listen("tcp", address); return err }); err != nil {
		ns.t.Fatal(err)
	}
	ns.t.Cleanup(func() { listener.Close() })
	return listener
}

// Path returns the path by which other processes can open the namespace.
func (ns *Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// Command returns a command that runs in the namespace and is killed when the test process exits.
func (ns *Namespace) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=" + ns.Path(), "--", name}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// RunIP runs commands of ip(8), such as "link set lo up".
func (ns *Namespace) RunIP(commands ...string) {
	ns.t.Helper()
	_, err := command.Run(context.Background(), ipTimeout, ns.Command("ip", "-batch", "-").Args, func(cmd *exec.Cmd) {
		cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	})
	if err != nil {
		ns.t.Fatalf("ip %q: %v", commands, err)
	}
}

// AddAddress assigns prefix to device without duplicate address detection, so that it is usable immediately.
func (ns *Namespace) AddAddress(device, prefix string) {
	ns.t.Helper()
	ipCommand := "address add " + prefix + " dev " + device
	if strings.Contains(prefix, ":") {
		ipCommand += " nodad"
	}
	ns.RunIP(ipCommand, "link set "+device+" up")
}
