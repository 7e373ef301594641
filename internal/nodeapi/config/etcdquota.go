package config

const (
	// EtcdQuotaFile is an optional environment file of etcd.service, written for "kubekiln etcd apply-quota".
	EtcdQuotaFile = StateDir + "/etcd-quota.env"
	// EtcdQuotaVariable contains a flag that follows, and therefore overrides, the other flags of etcd.service.
	EtcdQuotaVariable = "QUOTA_FLAG"
)
