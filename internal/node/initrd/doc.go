// Package initrd is the init process of the kubekiln image. It locates the booted slot, installs it if it is an installer,
// mounts it under dm-verity, runs Ignition to write /etc and /opt, and executes systemd.
package initrd
