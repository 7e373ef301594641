package initrd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/node/host/cloudmeta"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// fetchUserData runs Ignition to fetch the platform's user data and everything that it references. It retries until there is a
// config, because the result is stored permanently.
func (staging *stagingRoot) fetchUserData(ctx context.Context, platform cluster.Platform) (config []byte, err error) {
	machine := cloudmeta.Machine{Platform: platform, MetadataURL: cloudmeta.MetadataURL}
	connect := sync.OnceValue(func() error { return staging.startNetwork(nil) })
	client := download.Client{Log: func(format string, args ...any) { console.Printf(console.FetchRetrying, format, args...) }}
	err = client.Retry(ctx, func() error {
		source, err := machine.FindUserData()
		if err != nil {
			return err
		}
		if config, err = staging.resolveConfig(source, connect); err == nil && !hasUnits(config) {
			return fmt.Errorf("no config.ign found on a config drive or in the user data of %s", platform)
		}
		return err
	})
	if err != nil || !platform.Spec().RequiresWireServerReport {
		return config, err
	}
	if err := connect(); err != nil {
		return nil, err
	}
	return config, client.Retry(ctx, func() error { return machine.ReportReady(ctx, cloudmeta.WireServerURL) })
}

// resolveConfig returns the config with all its references merged. It calls connect only if Ignition needs the network.
func (staging *stagingRoot) resolveConfig(source cloudmeta.Source, connect func() error) ([]byte, error) {
	if source.Provider == "" {
		return nil, nil
	}
	dir := staging.path(ignitionDir)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700), os.WriteFile(staging.path(inputConfig), source.Config, 0o600)); err != nil {
		return nil, err
	}
	if err := staging.runIgnitionStage(source.Provider, "fetch-offline"); err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir + "/neednet"); err == nil {
		if err := connect(); err != nil {
			return nil, err
		}
		if err := staging.runIgnitionStage(source.Provider, "fetch"); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(staging.path(resolvedConfig))
}

// hasUnits distinguishes a node's config from the empty one that Ignition generates for missing or cloud-init user data.
func hasUnits(config []byte) bool {
	var c struct {
		Systemd struct{ Units []json.RawMessage }
	}
	return json.Unmarshal(config, &c) == nil && len(c.Systemd.Units) > 0
}
