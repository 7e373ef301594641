//go:build !manual

package main

import "github.com/spf13/cobra"

// addManualCommand adds nothing without the build tag manual.
func addManualCommand(*cobra.Command) {}
