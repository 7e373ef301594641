package image

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
)

// Request selects the images that WriteImages writes.
type Request struct {
	Targets []project.Target
	Formats []Format
	// SkipStockOS skips every format but Seed for a target with a stock OS, which is otherwise an error.
	SkipStockOS bool
	// ComputeHashes lists the images in ChecksumsFile.
	ComputeHashes bool
}

// WriteImages builds the project's output, with the requested images and their SBOM beside each target's user data. It returns
// the paths of those files, and can return some together with an error from updating ChecksumsFile.
func (b *Builder) WriteImages(ctx context.Context, r Request, o transaction.Options) ([]string, error) {
	sums := map[project.TargetID]Checksums{}
	built, err := transaction.Build(ctx, b.project, o, transaction.Hooks{
		Concurrent: func(ctx context.Context, tree *outputdir.Tree) (err error) {
			defer b.options.Progress.FinishStep()
			for _, t := range r.Targets {
				if sums[t.TargetID], err = b.stageImages(ctx, r, t, tree.StagingPath(t.Dir())); err != nil {
					return fmt.Errorf("%s: %w", filepath.Join(o.Dir, t.Dir()), err)
				}
			}
			return nil
		},
		BeforeCommit: func(tree *outputdir.Tree, built *transaction.Result) error {
			for _, t := range built.Targets {
				if len(sums[t.TargetID]) > 0 {
					directory := tree.Directory(t.Dir(), t.Source)
					if err := cmp.Or(directory.AddStagedFiles(), directory.CheckWritable(ChecksumsFile)); err != nil {
						return err
					}
				}
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	return writeChecksums(ctx, o.Dir, built, sums)
}

// stageImages writes the images of t to stagingDir.
func (b *Builder) stageImages(ctx context.Context, r Request, t project.Target, stagingDir string) (Checksums, error) {
	var files []File
	needsSBOM := false
	for _, format := range r.Formats {
		if r.SkipStockOS && format != Seed && t.Settings.OS != cluster.OSKiln {
			b.options.Progress.Printf("%s has os %s, so it gets no %s image", t.Dir(), t.Settings.OS, format)
			continue
		}
		formatFiles, err := b.BuildFiles(ctx, t, format)
		if err != nil {
			return nil, err
		}
		files, needsSBOM = append(files, formatFiles...), needsSBOM || format != Seed
	}
	if needsSBOM {
		sbom, err := b.BuildSBOM(ctx, t)
		if err != nil {
			return nil, err
		}
		files = append(files, sbom)
	}
	b.options.Progress.StartStep("Writing the images of %s", t.Dir())
	return WriteFiles(ctx, stagingDir, files, r.ComputeHashes)
}

// writeChecksums writes ChecksumsFile after the images are committed, because the commit determines which earlier images remain.
// It returns the paths of the files in sums.
func writeChecksums(ctx context.Context, dir string, built *transaction.Result, sums map[project.TargetID]Checksums) (paths []string, err error) {
	tree, err := outputdir.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	for _, t := range built.Targets {
		if len(sums[t.TargetID]) == 0 {
			continue
		}
		text, err := sums[t.TargetID].MergeWithFile(filepath.Join(dir, t.Dir()))
		if err != nil {
			return paths, err
		}
		if err := tree.Directory(t.Dir(), t.Source).Write(ChecksumsFile, text); err != nil {
			return paths, err
		}
		for _, name := range slices.Sorted(maps.Keys(sums[t.TargetID])) {
			paths = append(paths, filepath.Join(dir, t.Dir(), name))
		}
	}
	_, err = tree.Commit()
	return paths, err
}
