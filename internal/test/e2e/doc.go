// Package e2e contains the tests that boot machines. They have the build tag e2e and share the
// harness in the harness files. Console logs are written to bin/e2e/<test>.
package e2e
