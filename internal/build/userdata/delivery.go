package userdata

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// CheckDelivery returns an error if a machine with a stock OS has no source for one of its downloads.
func CheckDelivery(settings *cluster.Machine, downloads []machine.Download) error {
	if settings.OS == cluster.OSKiln || settings.Platform.Spec().SupportsSeedISO {
		return nil
	}
	var unavailable []string
	for _, d := range downloads {
		if d.URL == "" {
			unavailable = append(unavailable, d.Name)
		}
	}
	if len(unavailable) == 0 {
		return nil
	}
	upload := "the output's artifacts directory"
	if slices.ContainsFunc(downloads, func(d machine.Download) bool { return d.URL == "" && !isHelper(d) }) {
		upload += " and artifacts.directory"
	}
	return fmt.Errorf("%s on %s has no way to get %s: set artifacts.mirror to a URL that machines can read, "+
		"build again, and upload the files of %s there", settings.OS, settings.Platform, strings.Join(unavailable, ", "), upload)
}

func isHelper(d machine.Download) bool { return d.Binaries[0].Path == config.NodeBinary }
