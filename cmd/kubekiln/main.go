// Command kubekiln turns one cluster file into user data and bootable images for a Kubernetes cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/internal/lib/version"
)

// exitStatus is an error that sets the exit code without printing a message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// ballast is never accessed, so it uses no physical memory. It prevents garbage collection in a small run, whereas a higher
// GOGC would multiply the memory use of a large run.
var ballast = make([]byte, 12<<20)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	stop()
	runtime.KeepAlive(ballast)
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		// An error can quote an argument, or the output of a tool such as mmdebstrap.
		fmt.Fprintln(os.Stderr, redact.URLs(err.Error()))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubekiln",
		Short:         "Turn one cluster file into user data and images that boot into Kubernetes",
		Example:       "  kubekiln init\n  kubekiln build cluster.yaml\n  kubekiln try cluster.yaml",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().String("secrets", "", "the secrets `FILE` (default: secrets.yaml beside the cluster file)")
	export := &cobra.Command{Use: "export", Short: "Write input for other tools"}
	export.AddCommand(newExportKubeadm(), newExportMatchbox(), newExportSchema(), newExportTerraform())
	root.AddCommand(
		newBase(),
		newBuild(),
		newCerts(),
		newDiff(),
		newEtcd(),
		export,
		newImage(),
		newInit(),
		newInspect(),
		newLock(),
		newPush(),
		newServe(),
		newToken(),
		newTry(),
		newUpgrade(),
		newValidate(),
		newWait(),
	)
	addManualCommand(root)
	return root
}
