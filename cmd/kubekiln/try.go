package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
)

func newTry() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "try FILE [-- COMMAND...]",
		Short: "Boot the cluster in local QEMU",
		Long: "Boot every named node's real image in QEMU, on an isolated private network, and print the path\n" +
			"of a kubeconfig for it. Ctrl-C removes the machines and their disks. It needs no root.\n\n" +
			"COMMAND runs with KUBECONFIG set once the nodes are Ready, and try exits with its status.",
		Example: "  kubekiln try cluster.yaml\n  kubekiln try cluster.yaml --check\n  kubekiln try cluster.yaml -- kubectl get nodes",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
	}
	var session localcluster.Session
	flags := cmd.Flags()
	flags.BoolVar(&session.CheckPods, "check", false, "exit 0 once a pod runs on every node that accepts pods")
	flags.DurationVar(&session.Timeout, "timeout", 0, "how long --check and COMMAND wait for the cluster in total (default: no limit)")
	flags.DurationVar(&session.StallTimeout, "stall-timeout", 10*time.Minute, "how long --check and COMMAND wait without progress")
	flags.StringVar(&session.LogDirectory, "logs", "", "keep each machine's console in `DIR` (default: a temporary directory, kept on failure)")
	flags.IntVar(&session.Hardware.CPUs, "cpus", 0, "the CPU count of each machine (default: a share of the host's)")
	flags.IntVar(&session.Hardware.Memory, "memory", 0, "the memory of each machine in `MiB` (default: a share of the host's)")
	accel := flags.String("accel", "", "`auto`, kvm, hvf, whpx or tcg (default: $"+qemu.AccelVariable+", or auto)")
	source := addImageSourceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !flags.Changed("accel") {
			*accel = os.Getenv(qemu.AccelVariable)
		}
		if session.Hardware.Accel, err = qemu.ParseAccel(*accel); err != nil {
			return err
		}
		if flags.Changed("cpus") && session.Hardware.CPUs < 1 || flags.Changed("memory") && session.Hardware.Memory < localcluster.MinMemory {
			return fmt.Errorf("a machine needs at least --cpus 1 and --memory %d", localcluster.MinMemory)
		}
		if session.StallTimeout <= 0 || session.Timeout < 0 {
			return errors.New("--stall-timeout and --timeout must be positive")
		}
		userCommand := args[1:]
		if len(userCommand) > 0 {
			if _, err := exec.LookPath(userCommand[0]); err != nil {
				return err
			}
		}
		session.Progress = progress.New(cmd.ErrOrStderr())
		defer session.Progress.FinishStep()
		p, builder, err := source.openProjectAndBuilder(cmd, args[0], session.Progress)
		if err != nil {
			return err
		}
		defer builder.Close()
		session.Project, session.Builder = p, builder
		return runSession(cmd, &session, userCommand)
	}
	return cmd
}

// runSession connects session to the terminal and to the user's command, if there is one, and runs it.
func runSession(cmd *cobra.Command, session *localcluster.Session, userCommand []string) error {
	// A closed terminal or pipe must not leave the disks behind. Any socket can raise SIGPIPE, so that is only caught.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	if len(userCommand) > 0 {
		session.OnReady = func(ctx context.Context, kubeconfig string) error {
			return runUserCommand(ctx, cmd, userCommand, kubeconfig)
		}
		return session.Run(ctx)
	}
	session.OnStarted = func(kubeconfig string) { fmt.Fprintln(cmd.OutOrStdout(), "export KUBECONFIG="+kubeconfig) }
	if !session.CheckPods {
		session.KeepRunning = true
		session.OnReady = func(context.Context, string) error {
			session.Progress.Printf("The cluster is up. Press Ctrl-C to remove it.")
			return nil
		}
	}
	return session.Run(ctx)
}

// runUserCommand runs args with KUBECONFIG set, and returns a non-zero exit code as an exitStatus.
func runUserCommand(ctx context.Context, cmd *cobra.Command, args []string, kubeconfig string) error {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	command.Stdin, command.Stdout, command.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, 5*time.Second
	err := command.Run()
	var exit *exec.ExitError
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if errors.As(err, &exit) && exit.Exited() {
		return exitStatus(exit.ExitCode())
	}
	return err
}
