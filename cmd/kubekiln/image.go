package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
)

// imageFlags are the flags of image.
type imageFlags struct {
	nodes, roles, formats []string
	all, checksums        bool
	source                imageSource
	out                   *string
}

func newImage() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image FILE (--node NAME | --role ROLE | --all) --format FORMAT",
		Short: "Write bootable images",
		Long: "Write bootable images, with SHA256SUMS and an SBOM, beside each machine's user data.\n\n" +
			"  raw, qcow2  a disk that boots on BIOS and UEFI, and grows to fill a larger one\n" +
			"  iso         an installer for a CD or a USB stick\n" +
			"  pxe         the same installer as files for iPXE\n" +
			"  seed        the cloud-init CD for a stock OS\n\n" +
			"The first run builds the base OS, which needs Linux (see base). After that, or with --base, an image\n" +
			"needs no root and no external tools. Images contain the machine's keys: keep them private.",
		Example: "  kubekiln image cluster.yaml --all --format qcow2\n  kubekiln image cluster.yaml --role worker --format iso --base base.tar",
		Args:    cobra.ExactArgs(1),
	}
	f := imageFlags{source: addImageSourceFlags(cmd), out: addOutFlag(cmd)}
	cmd.Flags().StringSliceVar(&f.nodes, "node", nil, "write the images of the node `NAME`")
	cmd.Flags().StringSliceVar(&f.roles, "role", nil, "write the images that serve any machine of `ROLE`")
	cmd.Flags().BoolVar(&f.all, "all", false, "write the images of every node and role")
	cmd.Flags().StringSliceVar(&f.formats, "format", []string{string(image.QCOW2)}, fmt.Sprint("one or more `FORMATS` of ", image.Formats))
	cmd.Flags().BoolVar(&f.checksums, "checksums", true, "list the images in SHA256SUMS, which takes longer than writing them")
	cmd.Flags().BoolVar(&f.source.generic, "generic", false, "write generic.raw or generic.qcow2, which contains no secret and reads its platform's user data")
	cmd.MarkFlagsOneRequired("node", "role", "all")
	cmd.MarkFlagsMutuallyExclusive("node", "all")
	cmd.MarkFlagsMutuallyExclusive("role", "all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return f.runImage(cmd, args[0]) }
	return cmd
}

func (f *imageFlags) runImage(cmd *cobra.Command, file string) error {
	var formats []image.Format
	for _, format := range slices.Compact(slices.Sorted(slices.Values(f.formats))) {
		if !slices.Contains(image.Formats, image.Format(format)) {
			return fmt.Errorf("--format %s: use one or more of %v", format, image.Formats)
		}
		formats = append(formats, image.Format(format))
	}
	p, err := editProject(cmd, file)
	if err != nil {
		return err
	}
	defer p.Close()
	targets, err := f.selectTargets(p)
	if err != nil {
		return err
	}
	reporter := progress.New(cmd.ErrOrStderr())
	defer reporter.FinishStep()
	builder, err := f.source.newImageBuilder(p, reporter)
	if err != nil {
		return err
	}
	defer builder.Close()
	request := image.Request{Targets: targets, Formats: formats, SkipStockOS: f.all, ComputeHashes: f.checksums}
	paths, err := builder.WriteImages(cmd.Context(), request, newBuildOptions(cmd, p, p.OutDir(*f.out)))
	for _, path := range paths {
		fmt.Fprintln(cmd.OutOrStdout(), "Wrote", path)
	}
	return err
}

// selectTargets returns the targets that --node, --role or --all select.
func (f *imageFlags) selectTargets(p *project.Project) ([]project.Target, error) {
	all := p.Targets()
	if f.all {
		return all, nil
	}
	var selected []project.Target
	for _, flag := range []struct {
		kind  project.TargetKind
		names []string
	}{{project.KindNode, f.nodes}, {project.KindRole, f.roles}} {
		targetsByName := map[string]project.Target{}
		for _, t := range all {
			if t.Kind == flag.kind {
				targetsByName[t.Name] = t
			}
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(flag.names))) {
			t, ok := targetsByName[name]
			if !ok {
				return nil, fmt.Errorf("--%s %s: the cluster has no such %[1]s; it has %[3]s", flag.kind, name, formatList(slices.Sorted(maps.Keys(targetsByName))))
			}
			selected = append(selected, t)
		}
	}
	return selected, nil
}
