package console

// Events of any unit.
const (
	// UnitFailed reports the name and exit status of a unit that failed.
	UnitFailed Code = "unit.failed"
	// UnitLog is one of the last log lines of the unit in the preceding UnitFailed event.
	UnitLog Code = "unit.log"
	// Waiting reports a precondition that is not met yet, and the error of the last attempt.
	Waiting Code = "waiting"
)

// Events of the boot loaders and of the initrd.
const (
	// NetbootInstalled reports that the boot server has returned an installed node to its firmware.
	NetbootInstalled Code = "netboot.installed"
	// LoaderTrialFailed reports that GRUB cannot load the trial slot, and rolls back to the other slot.
	LoaderTrialFailed Code = "loader.trial-failed"
	// BootTrialFailed reports that the initrd cannot start the trial slot, and rolls back to the other slot.
	BootTrialFailed Code = "boot.trial-failed"
	// BootModuleFailed reports a device driver that could not be loaded.
	BootModuleFailed Code = "boot.module-failed"
	// BootFetchingUserData reports that an image without a config reads its platform's user data.
	BootFetchingUserData Code = "boot.fetching-user-data"
	// BootFormattingData reports that the data partition is being formatted, which happens once for each installation.
	BootFormattingData Code = "boot.formatting-data"
	// BootResizeFailed reports that /var could not be extended to the size of its partition.
	BootResizeFailed Code = "boot.resize-failed"
	// BootDirectoryRenamed reports a persistent directory that was renamed, because the config has a file at its path.
	BootDirectoryRenamed Code = "boot.directory-renamed"
)

// Events of the installer.
const (
	// InstallStartingNetwork reports that the installer configures the network to reach the boot server.
	InstallStartingNetwork Code = "install.starting-network"
	// InstallVerifying reports that the installer verifies the OS image.
	InstallVerifying Code = "install.verifying"
	// InstallFetchingConfig reports that the installer requests the config from the boot server.
	InstallFetchingConfig Code = "install.fetching-config"
	// InstallWriting names the disk that the installer is writing.
	InstallWriting Code = "install.writing"
	// InstallCompleted names the disk that the node was installed to.
	InstallCompleted Code = "install.completed"
	// InstallSkipped names the disk that already contains the node.
	InstallSkipped Code = "install.skipped"
	// InstallRequestIgnored reports a reinstall request that an earlier boot has completed.
	InstallRequestIgnored Code = "install.request-ignored"
	// InstallEphemeral reports that the node runs from memory.
	InstallEphemeral Code = "install.ephemeral"
	// InstallKexec reports that the installer starts the kernel of the installed slot.
	InstallKexec Code = "install.kexec"
	// InstallReportFailed reports a status that could not be posted to the boot server.
	InstallReportFailed Code = "install.report-failed"
)

// Events of the steps that set up a machine.
const (
	// ConfigDriveUnmountFailed reports a config drive that could not be unmounted.
	ConfigDriveUnmountFailed Code = "config-drive.unmount-failed"
	// FetchRetrying reports a failed attempt to fetch a config, a binary or a package.
	FetchRetrying Code = "fetch.retrying"
	// FetchSeedFailed reports that the seed ISO, or a file on it, is unusable.
	FetchSeedFailed Code = "fetch.seed-failed"
	// FetchStarted reports the number of files to fetch.
	FetchStarted Code = "fetch.started"
	// FetchCompleted reports that all binaries are verified and installed.
	FetchCompleted Code = "fetch.completed"
	// FetchInstallingPackages names the missing commands whose packages are being installed.
	FetchInstallingPackages Code = "fetch.installing-packages"
	// IdentitySelected reports which of a role's named nodes the machine is.
	IdentitySelected Code = "identity.selected"
	// DiskFormatting names a blank data disk that is being formatted.
	DiskFormatting Code = "disk.formatting"
	// DiskCopying reports that the OS's files at a mount point are being copied to a data disk.
	DiskCopying Code = "disk.copying"
	// MachinePrepared reports the node's name, role, cluster and address.
	MachinePrepared Code = "machine.prepared"
	// KubeletCertificateStored reports that the kubelet's client certificate was issued and stored.
	KubeletCertificateStored Code = "kubelet.certificate-stored"
)
