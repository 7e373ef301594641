package inspect

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/internal/build/project"
)

func (r *Report) readDirectory(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			r.Entries = append(r.Entries, entry.Name())
		}
	}
	if file := findUserDataFile(dir); file != "" {
		// Scripts read this value and the next from the JSON output, so their wording is fixed.
		r.Format = "machine folder"
		return r.readPath(ctx, file)
	}
	if slices.Contains(r.Entries, project.AdminKubeconfigFile) {
		if _, err := readKubeconfig(filepath.Join(dir, project.AdminKubeconfigFile), r); err != nil {
			return err
		}
	}
	r.Format = "output folder"
	return r.readMachines(ctx, dir)
}

// findUserDataFile returns the path of the user data in a machine directory, or "". Both formats describe the same machine.
func findUserDataFile(dir string) string {
	for _, name := range []string{project.IgnitionFile, project.UserDataFile} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// ListTargets lists the nodes and roles that have user data in outputDir.
func ListTargets(outputDir string) []project.TargetID {
	var ids []project.TargetID
	for _, kind := range project.TargetKinds {
		entries, _ := os.ReadDir(filepath.Join(outputDir, kind.Dir()))
		for _, entry := range entries {
			if id := (project.TargetID{Kind: kind, Name: entry.Name()}); findUserDataFile(filepath.Join(outputDir, id.Dir())) != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// readMachines stores only a summary of each machine, to limit memory use with thousands of machines.
func (r *Report) readMachines(ctx context.Context, outputDir string) error {
	ids := ListTargets(outputDir)
	if len(ids) == 0 {
		return errors.New("directory contains no config.ign, nodes or roles; expected an output directory, a machine directory or a file")
	}
	r.Machines = make([]*Report, len(ids))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, id := range ids {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			m, err := DescribePath(ctx, filepath.Join(outputDir, id.Dir()))
			if err == nil {
				m.Units, m.Files, m.Downloads, m.Certificates, m.machine = nil, nil, nil, nil, nil
				r.Machines[i] = m
			}
			return err
		})
	}
	return group.Wait()
}
