package config

import (
	"time"

	"github.com/kubekiln/kubekiln/machine"
)

// The ports of an etcd member.
const (
	EtcdClientPort = 2379
	EtcdPeerPort   = 2380
	// EtcdBootstrapPort is the port on which members query each other for existing data.
	EtcdBootstrapPort = 2382
)

// EtcdEnvFile provides etcd.service with the ETCD_INITIAL_CLUSTER settings that were determined at boot.
const EtcdEnvFile = "/run/kubekiln/etcd.env"

// EtcdSnapshotDir contains a member's periodic snapshots.
const EtcdSnapshotDir = StateDir + "/etcd-snapshots"

// Etcd is the config of an etcd member.
type Etcd struct {
	Members []Member      `json:"members"`
	DataDir string        `json:"dataDir"`
	Owner   machine.Owner `json:"owner"`
	// RestoreFrom is the URL or path of a snapshot to restore instead of bootstrapping an empty cluster.
	RestoreFrom string `json:"restoreFrom,omitzero"`
	// RestoreDate is 00:00 UTC on the day for which the restore was requested. The request expires.
	RestoreDate       time.Time     `json:"restoreDate,omitzero"`
	SnapshotInterval  time.Duration `json:"snapshotEvery,omitzero"`
	SnapshotRetention int           `json:"snapshotsKept,omitzero"`
	UploadURL         string        `json:"uploadURL,omitzero"`
	// Quota is the configured --quota-backend-bytes, or 0.
	Quota int64 `json:"quota,omitzero"`
}
