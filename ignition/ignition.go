// Package ignition serializes a machine as an Ignition config, and parses such a config. It uses spec 3.3.0, which
// Flatcar, Fedora CoreOS and Debian's Ignition all support.
package ignition
