package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
)

// Session boots a project's named nodes, waits for the cluster, and removes the VMs and their disks again.
type Session struct {
	Project  *project.Project
	Builder  *image.Builder
	Hardware Hardware
	Progress *progress.Reporter
	// LogDirectory receives the console logs. The default is a temporary directory, which is kept only after a failure.
	LogDirectory string

	// KeepRunning makes Run wait without any timeout, and keep the cluster running until its context ends.
	KeepRunning bool
	// CheckPods makes Run also wait for a pod to run on every node that accepts pods.
	CheckPods bool
	// Timeout limits the total wait for the cluster, unless it is zero. StallTimeout limits the wait without progress.
	Timeout, StallTimeout time.Duration

	// OnStarted, if set, is called with the path of the admin kubeconfig once every VM is powered on.
	OnStarted func(kubeconfig string)
	// OnReady, if set, is called once the cluster is up, and Run returns its error. Its context ends if a machine fails.
	OnReady func(ctx context.Context, kubeconfig string) error

	stall *StallDetector
}

// Run runs the session. The end of ctx is an interrupt by the user, which is not an error with KeepRunning.
func (s *Session) Run(ctx context.Context) error {
	createVMs := func(ctx context.Context, lc *Cluster) error {
		return lc.CreateVMs(ctx, s.Project, s.Builder, s.Hardware, s.Progress)
	}
	return s.runVMs(ctx, s.Project.Cluster, createVMs, func(runCtx context.Context, lc *Cluster) error {
		kubeconfig, err := s.writeKubeconfig(lc)
		if err != nil {
			return err
		}
		s.Progress.FinishStep()
		if s.OnStarted != nil {
			s.OnStarted(kubeconfig)
		}
		if err = s.waitForCluster(runCtx, kubeconfig); err == nil && s.OnReady != nil {
			err = s.OnReady(runCtx, kubeconfig)
		}
		if !s.KeepRunning {
			return err
		}
		if err == nil {
			<-runCtx.Done()
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // With KeepRunning, an interrupt is the normal exit.
		}
		return cmp.Or(context.Cause(runCtx), err)
	})
}

// runVMs starts the machines that createVMs adds, calls useCluster, and removes them. The context of both functions also
// ends when a machine prints a fatal line or its QEMU process fails.
func (s *Session) runVMs(ctx context.Context, c *cluster.Cluster, createVMs, useCluster func(context.Context, *Cluster) error) (err error) {
	runCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s.stall = NewStallDetector(s.StallTimeout)
	logDirectory := s.LogDirectory
	if logDirectory == "" {
		if logDirectory, err = os.MkdirTemp("", "kubekiln-consoles-"); err != nil {
			return fmt.Errorf("create a directory for the consoles: %w", err)
		}
	}
	poweredOn := false
	defer func() {
		if err != nil && poweredOn && ctx.Err() == nil {
			s.Progress.Printf("The consoles are kept in %s.", logDirectory)
		} else if s.LogDirectory == "" {
			err = errors.Join(err, os.RemoveAll(logDirectory))
		}
	}()
	lc, err := New(c, Options{LogDirectory: logDirectory, OnLine: func(vm *qemu.VM, line string) {
		if event, ok := console.Parse(line); ok {
			s.Progress.Printf("%s: %s", vm.Name, FormatEvent(event))
			s.stall.ObserveEvent(vm.Name, event)
		}
		if IsFatalLine(line) {
			abort(fmt.Errorf("%s reported a fatal error. Last console lines:\n%s\n%s", vm.Name, vm.Console.Tail(20), line))
		}
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lc.Close()) }()
	if err := createVMs(runCtx, lc); err != nil {
		return err
	}
	for _, m := range lc.Machines() {
		if err := m.Start(runCtx); err != nil {
			return err
		}
		poweredOn = true
		go func() {
			if err := m.Wait(); err != nil {
				abort(err)
			}
		}()
	}
	return useCluster(runCtx, lc)
}

// writeKubeconfig writes the admin kubeconfig for lc, and returns its path.
func (s *Session) writeKubeconfig(lc *Cluster) (string, error) {
	kubeconfig, err := s.Project.AdminKubeconfig(lc.ServerURL)
	if err != nil {
		return "", err
	}
	path := filepath.Join(lc.Dir, "kubeconfig")
	return path, os.WriteFile(path, kubeconfig, 0o600)
}

// waitForCluster waits for the nodes and, with CheckPods, for a pod on each.
func (s *Session) waitForCluster(ctx context.Context, kubeconfig string) error {
	defer s.Progress.FinishStep()
	if !s.KeepRunning {
		var cancel context.CancelFunc
		ctx, cancel = s.stall.Start(ctx)
		defer cancel()
		if s.Timeout > 0 {
			ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("the cluster is not up after %s", s.Timeout))
			defer cancel()
		}
	}
	api, err := kube.Open(kubeconfig)
	if err != nil {
		return err
	}
	nodeCount, noun := len(s.Project.Cluster.Nodes), "nodes"
	if nodeCount == 1 {
		noun = "node"
	}
	s.Progress.StartStep("Waiting for %d %s to be Ready", nodeCount, noun)
	nodes, err := WaitReady(ctx, api, nodeCount, s.stall.Observe)
	if err != nil || !s.CheckPods {
		return err
	}
	s.Progress.StartStep("Starting pods")
	names, err := RunPods(ctx, api, s.Project.Release.Image("pause"), nodes, s.stall.Observe)
	if s.Progress.FinishStep(); err == nil {
		s.Progress.Printf("A pod ran on %s.", strings.Join(names, ", "))
	}
	return err
}
