package main

import (
	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
)

// imageSource contains the flags that select the inputs of an image.
type imageSource struct {
	base, artifacts *string
	// generic omits the node config from the image.
	generic bool
}

func addImageSourceFlags(cmd *cobra.Command) imageSource {
	return imageSource{base: cmd.Flags().String("base", "", "use the base `FILE` instead of building one"), artifacts: addArtifactsFlag(cmd)}
}

// newImageBuilder returns an image builder for p, which the caller must close.
func (s imageSource) newImageBuilder(p *project.Project, reporter *progress.Reporter) (_ *image.Builder, err error) {
	if *s.artifacts != "" {
		if err := useArtifacts(p.Cluster, *s.artifacts); err != nil {
			return nil, err
		}
		if p.Release, err = project.ResolveRelease(p.Cluster); err != nil {
			return nil, err
		}
	}
	return image.New(p, image.Options{Base: *s.base, Generic: s.generic, Progress: reporter}), nil
}

// openProjectAndBuilder calls openProject and returns the project and its image builder.
func (s imageSource) openProjectAndBuilder(cmd *cobra.Command, file string, reporter *progress.Reporter) (*project.Project, *image.Builder, error) {
	p, err := openProject(cmd, file)
	if err != nil {
		return nil, nil, err
	}
	builder, err := s.newImageBuilder(p, reporter)
	return p, builder, err
}
