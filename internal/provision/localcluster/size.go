package localcluster

import (
	"runtime"

	"github.com/pbnjay/memory"

	"github.com/kubekiln/kubekiln/cluster"
)

// The bounds of a machine that is sized from the host. Memory is in MiB.
const (
	// MinMemory is also the lowest value that a user may set.
	MinMemory = 1024
	maxMemory = 4096
	maxCPUs   = 4
)

// Size is a number of CPUs and an amount of memory in MiB.
type Size struct{ CPUs, Memory int }

// getHostSize honours the CPU affinity and the cgroup's CPU quota.
func getHostSize() Size {
	return Size{CPUs: min(runtime.NumCPU(), runtime.GOMAXPROCS(0)), Memory: int(memory.TotalMemory() >> 20)}
}

// computeMachineSize divides the host among the nodes, and returns the share of one with the given role.
// Workers are idle until the API responds, so the other roles divide all the CPUs among themselves.
func computeMachineSize(host Size, nodes []cluster.Node, role string) Size {
	sharingNodeCount := 0
	for i := range nodes {
		if cluster.IsWorkerRole(role) || !cluster.IsWorkerRole(nodes[i].Role) {
			sharingNodeCount++
		}
	}
	return Size{
		CPUs:   min(max(host.CPUs/sharingNodeCount, 1), maxCPUs),
		Memory: min(max(host.Memory*3/4/len(nodes), MinMemory), maxMemory),
	}
}
