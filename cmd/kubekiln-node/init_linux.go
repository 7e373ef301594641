package main

import "github.com/kubekiln/kubekiln/internal/node/initrd"

// In the initrd the kernel runs this binary with kernel arguments, which must not be parsed as a kubekiln-node command
// line.
func init() { initrd.DispatchEntryPoint() }
