// Package disks sets up a machine's data disks. It formats only blank disks, never hides files by adding or removing a mount,
// and is safe to rerun after an interruption at any point.
package disks
