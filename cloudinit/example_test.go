package cloudinit_test

import (
	"fmt"
	"log"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/machine"
)

func ExampleRender() {
	seed, err := cloudinit.Render(&machine.Machine{
		Hostname: "w1",
		Files:    []machine.File{{Path: "/etc/motd", Content: []byte("hello\n"), Mode: 0o644}},
	})
	if err != nil {
		log.Fatal(err)
	}
	m, err := cloudinit.Parse(seed.UserData)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s gets %s: %s", m.Hostname, m.Files[0].Path, m.Files[0].Content)
	// Output: w1 gets /etc/motd: hello
}
