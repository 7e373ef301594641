package outputdir

// isLocked returns false: Windows itself prevents replacing or removing a file that a VM has open.
func isLocked(string) bool { return false }
