package qemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

// runMonitorCommand runs one QMP command that takes no arguments.
func (vm *VM) runMonitorCommand(command string) error {
	conn, err := net.Dial("unix", vm.getMonitorSocketPath())
	if err == nil {
		defer conn.Close()
		err = errors.Join(conn.SetDeadline(time.Now().Add(time.Minute)), executeQMPCommands(conn, "qmp_capabilities", command))
	}
	if err != nil {
		return fmt.Errorf("send %s to %s: %w", command, vm.Name, err)
	}
	return nil
}

func executeQMPCommands(conn net.Conn, commands ...string) error {
	replies := json.NewDecoder(conn)
	for _, command := range commands {
		if err := json.NewEncoder(conn).Encode(map[string]string{"execute": command}); err != nil {
			return err
		}
		// The greeting and events have neither field.
		var reply struct {
			Return *struct{}
			Error  *struct{ Desc string }
		}
		for reply.Return == nil {
			if err := replies.Decode(&reply); err != nil {
				return err
			}
			if reply.Error != nil {
				return errors.New(reply.Error.Desc)
			}
		}
	}
	return nil
}
