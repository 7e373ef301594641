//go:build !linux

package main

import "github.com/spf13/cobra"

func listPlatformCommands() []*cobra.Command { return nil }
