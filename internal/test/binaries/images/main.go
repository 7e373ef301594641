// Command images packs the lab's binaries into the container images that every cluster needs, each
// with the same path and entry point as the upstream image of the same name. Usage: images DIRECTORY ARCH
package main

import (
	"log"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kubekiln/kubekiln/internal/test/ociarchive"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: images DIRECTORY ARCH")
	}
	if err := os.Chdir(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	applets := map[string]string{}
	for applet := range strings.FieldsSeq("cat date echo hostname httpd ip ls mkdir nc nslookup ping sh sleep timeout wget") {
		applets["/bin/"+applet] = "busybox"
	}
	for archive, image := range map[string]ociarchive.Image{
		"pause.tar": {
			Reference: "registry.k8s.io/pause:3.10.2",
			Files:     map[string]string{"/pause": "catatonit"},
			Config:    v1.Config{Entrypoint: []string{"/pause", "-P"}, User: "65535:65535"},
		},
		"coredns.tar": {
			Reference: "registry.k8s.io/coredns/coredns:v1.14.7",
			Files:     map[string]string{"/coredns": "coredns"},
			Config:    v1.Config{Entrypoint: []string{"/coredns"}, User: "65532:65532"},
		},
		"kube-network-policies.tar": {
			Reference: "registry.k8s.io/networking/kube-network-policies:v0.8.0",
			Files:     map[string]string{"/bin/netpol": "netpol"},
			Config:    v1.Config{Cmd: []string{"/bin/netpol"}},
		},
		"busybox.tar": {
			Reference: "registry.test/busybox:lab",
			Files:     map[string]string{"/bin/busybox": "busybox"},
			Links:     applets,
			Config:    v1.Config{Cmd: []string{"/bin/sh"}, Env: []string{"PATH=/bin"}},
		},
	} {
		if err := image.Write(archive, os.Args[2]); err != nil {
			log.Fatalf("write %s: %v", archive, err)
		}
	}
}
