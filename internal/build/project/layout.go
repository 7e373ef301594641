package project

import "path/filepath"

// The directories of the output that the user uploads.
const (
	// ArtifactsDir contains the files that a stock OS downloads from artifacts.mirror.
	ArtifactsDir = "artifacts"
	// ConfigsDir contains the configs that user data references under configURL.
	ConfigsDir = "configs"
)

// OutDir returns the output directory: override if it is not empty, otherwise out next to the cluster file.
func (p *Project) OutDir(override string) string {
	if override == "" {
		return filepath.Join(p.Cluster.Dir, "out")
	}
	return override
}
