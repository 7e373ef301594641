package console

// Bootstrap and restore of an etcd cluster.
const (
	// EtcdWaitingForPeers means that a member without data cannot bootstrap until the named members respond.
	EtcdWaitingForPeers Code = "etcd.waiting-for-peers"
	// EtcdPeerRejected means that the named member rejects a bootstrap, for the quoted reason.
	EtcdPeerRejected Code = "etcd.peer-rejected"
	// EtcdConfigMismatch means that the named member has a different member list or restore request.
	EtcdConfigMismatch Code = "etcd.config-mismatch"
	// EtcdHistoryUnreadable means that a member does not bootstrap because it cannot determine whether it had data.
	EtcdHistoryUnreadable Code = "etcd.history-unreadable"
	// EtcdUnlistedMember means that a member does not bootstrap because it has discovered a member that its config omits.
	EtcdUnlistedMember Code = "etcd.unlisted-member"
	// EtcdDataMissing means that a member does not bootstrap because its empty data directory once had data.
	EtcdDataMissing Code = "etcd.data-missing"
	// EtcdBootstrapping means that etcd starts as an initial member of a new, empty cluster.
	EtcdBootstrapping Code = "etcd.bootstrapping"
	// EtcdRestoreDateInvalid means that restoreDate is missing or in the future.
	EtcdRestoreDateInvalid Code = "etcd.restore-date-invalid"
	// EtcdRestoreExpired means that the restore request has expired.
	EtcdRestoreExpired Code = "etcd.restore-expired"
	// EtcdRestoreAlreadyApplied means that this machine has applied the restore request before.
	EtcdRestoreAlreadyApplied Code = "etcd.restore-already-applied"
	// EtcdRestoreDownloadFailed means that restoreFrom cannot be read.
	EtcdRestoreDownloadFailed Code = "etcd.restore-download-failed"
	// EtcdRestoreSnapshotInvalid means that the snapshot in restoreFrom fails verification.
	EtcdRestoreSnapshotInvalid Code = "etcd.restore-snapshot-invalid"
	// EtcdRestoreSnapshotChanged means that restoreFrom differs from the snapshot that the first member used.
	EtcdRestoreSnapshotChanged Code = "etcd.restore-snapshot-changed"
	// EtcdRestoring means that a member restores the snapshot with the given checksum.
	EtcdRestoring Code = "etcd.restoring"
)

// Membership in an existing etcd cluster.
const (
	// EtcdWaitingToJoin means that a member without data waits until the named members, which have data, have a quorum.
	EtcdWaitingToJoin Code = "etcd.waiting-to-join"
	// EtcdJoining means that a member without data registers as a learner.
	EtcdJoining Code = "etcd.joining"
	// EtcdMembershipChangeFailed means that a request to remove the old entry or to add the learner failed, and is retried.
	EtcdMembershipChangeFailed Code = "etcd.membership-change-failed"
	// EtcdAddressConflict means that the named member has this machine's peer URL.
	EtcdAddressConflict Code = "etcd.address-conflict"
	// EtcdCatchingUp means that a learner cannot be promoted yet.
	EtcdCatchingUp Code = "etcd.catching-up"
	// EtcdServing means that etcd serves as a voter.
	EtcdServing Code = "etcd.serving"
	// EtcdSyncFailed means that etcd serves as a voter, but the history or the firewall could not be updated from its member list.
	EtcdSyncFailed Code = "etcd.sync-failed"
	// EtcdNotServing means that the local etcd does not respond or has no leader.
	EtcdNotServing Code = "etcd.not-serving"
	// EtcdWaitingForQuorum means that a member with data waits for the named members, which are unreachable or have no data.
	EtcdWaitingForQuorum Code = "etcd.waiting-for-quorum"
	// EtcdClusterMismatch means that a peer serves a different cluster than the one on this disk.
	EtcdClusterMismatch Code = "etcd.cluster-mismatch"
	// EtcdRemoved means that the cluster does not list this member any more.
	EtcdRemoved Code = "etcd.removed"
	// EtcdFenced means that etcd is stopped because this machine bootstrapped a second cluster.
	EtcdFenced Code = "etcd.fenced"
	// EtcdWALMissing means that the write-ahead log of a member that has served is missing.
	EtcdWALMissing Code = "etcd.wal-missing"
	// EtcdReconcileFailed means that the membership loop failed with an error that has no specific code.
	EtcdReconcileFailed Code = "etcd.reconcile-failed"
	// EtcdListenerFailed means that the listener for peers failed, and the service exits.
	EtcdListenerFailed Code = "etcd.listener-failed"
	// EtcdAnnouncementFailed means that an announcement to the named member failed.
	EtcdAnnouncementFailed Code = "etcd.announcement-failed"
	// EtcdAdmissionFailed means that the firewall could not be opened to the given address.
	EtcdAdmissionFailed Code = "etcd.admission-failed"
)

// Backups and maintenance of an etcd member.
const (
	// EtcdBackupFailed means that a scheduled snapshot or its upload failed.
	EtcdBackupFailed Code = "etcd.backup-failed"
	// EtcdSnapshotSkipped means that a snapshot would use the disk space that is reserved for etcd.
	EtcdSnapshotSkipped Code = "etcd.snapshot-skipped"
	// EtcdSnapshotDeleted means that the named snapshot was deleted to free disk space.
	EtcdSnapshotDeleted Code = "etcd.snapshot-deleted"
	// EtcdPruneFailed means that old snapshots could not be deleted.
	EtcdPruneFailed Code = "etcd.prune-failed"
	// EtcdDefragmented means that the database was defragmented.
	EtcdDefragmented Code = "etcd.defragmented"
	// EtcdDefragmentationPostponed means that a voter is unreachable, or the disk has no space for the copy.
	EtcdDefragmentationPostponed Code = "etcd.defragmentation-postponed"
	// EtcdDatabaseFull means that live data fills the quota, so defragmentation cannot clear the alarm.
	EtcdDatabaseFull Code = "etcd.database-full"
	// EtcdAlarmCleared means that the NOSPACE alarm was cleared.
	EtcdAlarmCleared Code = "etcd.alarm-cleared"
	// EtcdQuotaChanged means that etcd restarts with the given quota.
	EtcdQuotaChanged Code = "etcd.quota-changed"
	// EtcdMaintenanceFailed means that maintenance failed with an error that has no specific code.
	EtcdMaintenanceFailed Code = "etcd.maintenance-failed"
)
