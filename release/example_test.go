package release_test

import (
	"fmt"
	"log"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/release"
)

func ExampleResolve() {
	r, err := release.Resolve(&cluster.Cluster{Kubernetes: cluster.Version{Minor: 37, Patch: 2}}, release.Pins{})
	if err != nil {
		log.Fatal(err)
	}
	downloads, err := r.Downloads("arm64", "kubelet")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(downloads[0].URL)
	fmt.Println(r.Image("pause"))
	// Output:
	// https://dl.k8s.io/release/v1.37.2/bin/linux/arm64/kubelet
	// registry.k8s.io/pause:3.10.2
}
