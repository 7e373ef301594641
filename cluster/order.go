package cluster

// GetRolloutRank orders roles for an upgrade or a replacement, lowest first. The control plane is first, as no
// kubelet may be newer than an API server. Control-plane and etcd machines must be processed sequentially.
func GetRolloutRank(role string) int {
	switch role {
	case RoleControlPlane:
		return 0
	case RoleEtcd:
		return 1
	default:
		return 2
	}
}
