package console

// Events of the agent's boot stages and controllers.
const (
	// APIReachable reports the URL of the API server, once the agent has listed the Nodes through it.
	APIReachable Code = "api.reachable"
	// NodeRegistered reports the node's name, once its kubelet has posted a status in this boot.
	NodeRegistered Code = "node.registered"
	// NodeReady reports the node's name, once its Ready condition is true.
	NodeReady Code = "node.ready"
	// NodeRemoved reports the name of an unreachable Node that a control plane deleted, and the timeout that expired.
	NodeRemoved Code = "node.removed"
	// NodeReregistering reports the name of this machine's Node, which was deleted while the API was unreachable.
	NodeReregistering Code = "node.reregistering"
	// CertificatesRenewed reports the names of the certificates that the agent reissued.
	CertificatesRenewed Code = "certificates.renewed"
	// APIServerRestarting reports a restart that renews the API server's loopback certificate.
	APIServerRestarting Code = "api.restarting"
	// ControllerRestarting reports the name of a controller that failed, the delay before its restart, and the error.
	ControllerRestarting Code = "controller.restarting"
	// ReconcileFailed reports an operation that a controller keeps retrying, and its last error.
	ReconcileFailed Code = "controller.reconcile-failed"
)

// Events of the approver.
const (
	// ApprovalDenied reports the requester of a denied CSR, and the reason.
	ApprovalDenied Code = "approval.denied"
	// ApprovalPending reports the requester of a CSR that stays pending, and the reason.
	ApprovalPending Code = "approval.pending"
	// RoleLabelDenied reports a node's name, and a role label that its credential does not grant.
	RoleLabelDenied Code = "approval.role-label-denied"
)

// Events of the virtual IP. Each reports the address first.
const (
	// VIPAcquired means that this machine assigned the address to its interface.
	VIPAcquired Code = "vip.acquired"
	// VIPReleased means that this machine removes the address. It also reports the reason.
	VIPReleased Code = "vip.released"
	// VIPAnnouncementFailed means that the gratuitous ARP or the neighbor advertisement could not be sent.
	VIPAnnouncementFailed Code = "vip.announcement-failed"
)

// Events of the bootstrap objects.
const (
	// AddonsApplied means that every object of every manifest that was not skipped is applied.
	AddonsApplied Code = "addons.applied"
	// AddonsSuperseded means that this machine applies nothing, because the cluster's tokens have a later generation.
	AddonsSuperseded Code = "addons.superseded"
	// AddonsManifestSkipped reports the name of a manifest that cannot be decoded or patched, and the error.
	AddonsManifestSkipped Code = "addons.manifest-skipped"
	// AddonsApplyFailed reports the error of an object that is still being retried.
	AddonsApplyFailed Code = "addons.apply-failed"
	// AddonsDownloadFailed reports the error of a manifest download that will be retried.
	AddonsDownloadFailed Code = "addons.download-failed"
)
