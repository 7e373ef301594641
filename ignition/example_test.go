package ignition_test

import (
	"fmt"
	"log"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/machine"
)

func ExampleRender() {
	config, err := ignition.Render(&machine.Machine{
		Files: []machine.File{{Path: "/etc/motd", Content: []byte("hello\n"), Mode: 0o644}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", config)
	// Output:
	// {"ignition":{"version":"3.3.0"},"storage":{"files":[{"overwrite":true,"path":"/etc/motd","contents":{"source":"data:,hello%0A"},"mode":420}]}}
}
