// Package formats contains the tests in which real Ignition, cloud-init and systemd consume user data.
// They need root and the build tag lab.
package formats
