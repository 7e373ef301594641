package machine_test

import (
	"fmt"
	"log"

	"github.com/kubekiln/kubekiln/machine"
)

func ExampleMachine_Links() {
	m := machine.Machine{Units: []machine.Unit{
		{Name: "backup.timer", Content: "[Timer]\nOnCalendar=daily\n[Install]\nWantedBy=timers.target\n", Enabled: true},
	}}
	links, err := m.Links()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(links[0].Path, "->", links[0].Target)
	// Output: /etc/systemd/system/timers.target.wants/backup.timer -> /etc/systemd/system/backup.timer
}
