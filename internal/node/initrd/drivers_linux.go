package initrd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// moduleLoader loads the initrd's kernel modules, each once. It is safe for concurrent use.
type moduleLoader struct {
	index     *moduleIndex
	loadFuncs map[string]func() error
}

func newModuleLoader() (*moduleLoader, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return nil, err
	}
	dir := "/usr/lib/modules/" + unix.ByteSliceToString(name.Release[:])
	var texts []string
	for _, file := range []string{"modules.dep", "modules.alias", "modules.softdep"} {
		data, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return nil, fmt.Errorf("the initrd does not match the running kernel: %w", err)
		}
		texts = append(texts, string(data))
	}
	d := &moduleLoader{index: parseModules(texts[0], texts[1], texts[2]), loadFuncs: map[string]func() error{}}
	for name, m := range d.index.modules {
		d.loadFuncs[name] = sync.OnceValue(func() error {
			for _, softDependency := range m.softDependencies {
				d.loadAlias(softDependency)
			}
			for _, dependency := range m.dependencies {
				if err := d.loadFuncs[dependency](); err != nil {
					return err
				}
			}
			return insertModule(filepath.Join(dir, m.file))
		})
	}
	return d, nil
}

func insertModule(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	flags := 0
	if !strings.HasSuffix(path, ".ko") {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	if err := unix.FinitModule(int(f.Fd()), "", flags); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("load the kernel module %s: %w", filepath.Base(path), err)
	}
	return nil
}

// loadModules loads modules by name. A module that is missing from the initrd is built into the kernel.
func (d *moduleLoader) loadModules(names ...string) error {
	var group errgroup.Group
	for _, name := range names {
		if load := d.loadFuncs[name]; load != nil {
			group.Go(load)
		}
	}
	return group.Wait()
}

// loadAlias loads the modules of an alias. A failure is only logged, because the boot disk may be on another device.
func (d *moduleLoader) loadAlias(alias string) {
	if err := d.loadModules(d.index.resolveModules(alias)...); err != nil && !errors.Is(err, unix.ENODEV) {
		console.Printf(console.BootModuleFailed, "%v", err)
	}
}

// watchDevices loads the drivers of the devices that are present or appear, as udev would, until stop is called.
func (d *moduleLoader) watchDevices(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		seen, lastSequenceNumber := map[string]bool{}, ""
		retry.Every(ctx, pollInterval, func() {
			// Skip the scan if the kernel's uevent sequence number has not changed.
			if sequenceNumber, _ := os.ReadFile("/sys/kernel/uevent_seqnum"); string(sequenceNumber) != lastSequenceNumber {
				lastSequenceNumber = string(sequenceNumber)
				for _, alias := range scanNewAliases(seen) {
					running.Go(func() { d.loadAlias(alias) })
				}
			}
		})
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// scanNewAliases returns the aliases of the devices that are not in seen, and adds the devices to seen.
func scanNewAliases(seen map[string]bool) []string {
	var aliases []string
	for _, bus := range []string{"virtio", "pci", "scsi", "usb", "acpi", "platform", "vmbus", "xen", "mmc"} {
		devices, _ := filepath.Glob("/sys/bus/" + bus + "/devices/*")
		for _, device := range devices {
			if seen[device] {
				continue
			}
			seen[device] = true
			if alias, _ := os.ReadFile(device + "/modalias"); len(alias) > 1 {
				aliases = append(aliases, strings.TrimSpace(string(alias)))
			}
		}
	}
	return aliases
}
