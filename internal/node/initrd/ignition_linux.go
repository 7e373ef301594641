package initrd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/command"
)

const (
	// ignitionDir contains Ignition's input, its state and the config that it resolved.
	ignitionDir = "/run/ignition"
	inputConfig = ignitionDir + "/given.ign"
	// resolvedConfig is the config with all its references merged.
	resolvedConfig = ignitionDir + "/resolved.ign"
)

// applyConfig runs Ignition to write the files, units and users of config into r, after waitUntilReady has returned.
func (r root) applyConfig(config []byte, waitUntilReady func() error) error {
	if err := os.MkdirAll(r.path(ignitionDir), 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(r.path(ignitionDir))
	if err := os.WriteFile(r.path(inputConfig), config, 0o600); err != nil {
		return err
	}
	if err := errors.Join(r.runIgnitionStage("file", "fetch-offline"), waitUntilReady()); err != nil {
		return err
	}
	if _, err := os.Stat(r.path(ignitionDir + "/neednet")); err == nil {
		return errors.New("the slot's Ignition config references remote resources, but must embed all of its files")
	}
	return r.runIgnitionStage("file", "files")
}

// runIgnitionStage runs one stage. The platform "file" reads inputConfig.
func (r root) runIgnitionStage(platform, stage string) error {
	args := []string{"/usr/bin/ignition", "--platform", platform, "--stage", stage, "--config-cache", resolvedConfig, "--log-to-stdout"}
	var output bytes.Buffer
	_, err := command.Run(context.Background(), commandTimeout, args, r.chrootCommand, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "IGNITION_CONFIG_FILE="+inputConfig, "IGNITION_WRITE_AUTHORIZED_KEYS_FRAGMENT=false")
		// Neither stream may reach err: a failed stage prints the entire config on standard error, including private keys.
		cmd.Stdout, cmd.Stderr = &output, nil
	})
	if err == nil {
		return nil
	}
	var errorLines string
	for line := range strings.Lines(output.String()) {
		if strings.HasPrefix(line, "CRITICAL") || strings.HasPrefix(line, "ERROR") {
			errorLines += "\n" + strings.TrimSpace(line)
		}
	}
	return fmt.Errorf("%w%s", err, errorLines)
}
