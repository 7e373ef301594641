package console

// The events of a trial boot.
const (
	// TrialStarted reports that the agent has started the health checks of the named slot.
	TrialStarted Code = "trial.started"
	// TrialPassed reports that the named slot is healthy and committed.
	TrialPassed Code = "trial.passed"
	// TrialTimedOut reports that the trial boot's deadline has expired, so the machine reboots into its other slot.
	TrialTimedOut Code = "trial.timed-out"
	// TrialEtcdPinned reports that etcd runs the previous slot's binary during the trial boot.
	TrialEtcdPinned Code = "trial.etcd-pinned"
	// TrialEtcdUnpinned reports that etcd restarts with the binary of the committed slot.
	TrialEtcdUnpinned Code = "trial.etcd-unpinned"
)

// The events of installing kubekiln-node and the preloaded images.
const (
	// HelperWaiting reports that no source has provided a kubekiln-node with the expected hash yet. A shell script prints it.
	HelperWaiting Code = "helper.waiting"
	// ImagesImported reports that containerd has every preloaded container image.
	ImagesImported Code = "images.imported"
)
