// Package userdata encodes user data within the constraints of each cloud and hypervisor.
package userdata

import (
	"encoding/base64"

	"github.com/kubekiln/kubekiln/cluster"
)

// getCountedSize returns the byte count of data that platform compares with its limit.
func getCountedSize(platform cluster.PlatformSpec, data []byte) int {
	if platform.LimitCountsBase64 {
		return base64.StdEncoding.EncodedLen(len(data))
	}
	return len(data)
}

func isWithinLimit(platform cluster.PlatformSpec, data []byte) bool {
	return getCountedSize(platform, data) <= platform.UserDataLimit
}
