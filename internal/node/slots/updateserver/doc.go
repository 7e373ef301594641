// Package updateserver serves the requests of kubekiln upgrade on a node: it writes or verifies the inactive slot, and starts its
// trial boot.
package updateserver
