//go:build linux

package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// packageManagerTimeout limits one run of apt-get or dnf.
const packageManagerTimeout = 6 * time.Hour

// installPackages installs the package of each command that is missing from PATH.
func installPackages(ctx context.Context, packages []config.Package) error {
	var commands, apt, dnf []string
	for _, p := range packages {
		if !hasCommand(p.Command) {
			commands, apt, dnf = append(commands, p.Command), append(apt, p.Apt), append(dnf, p.DNF)
		}
	}
	var steps [][]string
	switch {
	case len(commands) == 0:
		return nil
	case hasCommand("apt-get"):
		// Configuration files from the user data take precedence over the package's.
		steps = [][]string{{"apt-get", "update"}, append([]string{
			"apt-get", "install", "-y", "--no-install-recommends", "--no-remove",
			"-o", "DPkg::Lock::Timeout=300", "-o", "Dpkg::Options::=--force-confold",
		}, apt...)}
	case hasCommand("dnf"):
		steps = [][]string{append([]string{"dnf", "install", "-y"}, dnf...)}
	default:
		return errors.New(console.Sprintf(console.Stopped, "the OS is missing %s, and has neither apt-get nor dnf", strings.Join(commands, ", ")))
	}
	console.Printf(console.FetchInstallingPackages, "installing packages for %s", strings.Join(commands, ", "))
	return client.Retry(ctx, func() error { return runPackageManager(ctx, steps) })
}

// runPackageManager includes only the last output line in its error, because console space is limited.
func runPackageManager(ctx context.Context, steps [][]string) error {
	env := append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	// apt reads these in lower case only.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, strings.ToLower(name)+"="+value)
		}
	}
	for _, step := range steps {
		var output strings.Builder
		_, err := command.Run(ctx, packageManagerTimeout, step, func(cmd *exec.Cmd) { cmd.Env, cmd.Stdout, cmd.Stderr = env, &output, &output })
		if err != nil {
			text := strings.TrimSpace(output.String())
			return fmt.Errorf("%w: %s", err, text[strings.LastIndexByte(text, '\n')+1:])
		}
	}
	return nil
}

func hasCommand(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
