package cluster

import (
	"fmt"
	"strconv"
	"strings"
)

// Releases lists the supported minor versions, oldest first, each with its default patch version.
var Releases = []Version{{34, 3}, {35, 12}, {36, 8}, {37, 2}}

// ParseVersion parses 1.37.2, v1.37.2, a package's 1.37.2-0 or 1.37.2-1.1, or 1.37.
func ParseVersion(s string) (Version, error) {
	oldest, newest := Releases[0], Releases[len(Releases)-1]
	release, packaging, _ := strings.Cut(strings.TrimLeft(s, "vV"), "-")
	rest, isOne := strings.CutPrefix(release, "1.")
	minorText, patchText, hasPatch := strings.Cut(rest, ".")
	minor, errMinor := strconv.ParseUint(minorText, 10, 16)
	patch, errPatch := strconv.ParseUint(patchText, 10, 16)
	if !isOne || errMinor != nil || hasPatch && errPatch != nil || strings.Trim(packaging, digits+".") != "" {
		return Version{}, fmt.Errorf("%s is not a Kubernetes release; use one such as %s", quoteRedacted(s), newest)
	}
	for _, v := range Releases {
		if v.Minor == int(minor) {
			if hasPatch {
				v.Patch = int(patch)
			}
			return v, nil
		}
	}
	return Version{}, fmt.Errorf("Kubernetes %s is not supported; choose 1.%d to 1.%d", release, oldest.Minor, newest.Minor) //nolint:staticcheck // A proper noun.
}
