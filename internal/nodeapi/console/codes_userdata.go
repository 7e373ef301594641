package console

// Events of the scripts in user data.
const (
	// UserDataChecksumMismatch reports the URL and the expected SHA-256 of user data that a pointer downloaded and rejected.
	UserDataChecksumMismatch Code = "user-data.checksum-mismatch"
)
