// Package secretsfile reads and writes a cluster's secrets file, which is either plaintext that git ignores or encrypted with age.
package secretsfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/pki"
)

// File is the secrets file of one cluster.
type File struct {
	cluster *cluster.Cluster
	path    string
	// stored is the content of the file when it was last read or written, or nil before that.
	stored []byte
}

// New returns the secrets file of c at path, which need not exist.
func New(c *cluster.Cluster, path string) *File { return &File{cluster: c, path: path} }

// Read returns the secrets in the file. needsRewrite is set if the file is not encrypted to the recipients in secrets.ageRecipients.
func (f *File) Read() (secrets *pki.Secrets, needsRewrite bool, err error) {
	data, err := os.ReadFile(f.path)
	if err != nil {
		return nil, false, fmt.Errorf("read the secrets: %w", err)
	}
	recipients := f.cluster.Secrets.AgeRecipients
	f.stored, needsRewrite = data, len(recipients) > 0
	if isEncrypted(data) {
		if len(recipients) == 0 {
			// The file may be in version control, so it must never be rewritten as plaintext.
			return nil, false, f.cluster.Problemf("secrets.ageRecipients",
				"is empty, but %s is encrypted; list the recipients, or decrypt the file yourself with age -d", f.path)
		}
		if data, err = decryptSecrets(data); err != nil {
			return nil, false, fmt.Errorf("decrypt %s: %w", f.path, err)
		}
		needsRewrite = !bytes.HasPrefix(data, formatRecipientsHeader(recipients))
	}
	if secrets, err = pki.ParseSecrets(data); err != nil {
		return nil, false, fmt.Errorf("read %s: %w. Restore it from a backup: kubekiln never replaces a cluster's secrets", f.path, err)
	}
	return secrets, needsRewrite, nil
}

// Write stores secrets, and fails if the file has changed since it was last read or written. Git ignores a plaintext file
// before it is written, and stops ignoring a file after it is first encrypted.
func (f *File) Write(secrets *pki.Secrets) error {
	data, err := f.encodeSecrets(secrets)
	if err != nil {
		return err
	}
	path, err := f.resolvePath()
	if err != nil {
		return fmt.Errorf("write the secrets: %w", err)
	}
	// The directory lock does not exclude git or an editor, and an image build can take minutes.
	if current, _ := os.ReadFile(path); !bytes.Equal(current, f.stored) {
		return fmt.Errorf("%s changed while this command ran, and is not replaced; run the command again", f.path)
	}
	if !isEncrypted(data) {
		if err := gitignore.IgnorePath(f.cluster.Dir, path, atomicfile.TempPattern); err != nil {
			return err
		}
	}
	if err := atomicfile.Write(path, data, 0o600); err != nil {
		return err
	}
	newlyEncrypted := isEncrypted(data) && !isEncrypted(f.stored)
	f.stored = data
	if newlyEncrypted {
		return gitignore.UnignoreFile(filepath.Dir(path), filepath.Base(path))
	}
	return nil
}

// resolvePath creates the directory of a new file, and follows a symbolic link so that it is not replaced.
func (f *File) resolvePath() (string, error) {
	if f.stored == nil {
		return f.path, os.MkdirAll(filepath.Dir(f.path), 0o700)
	}
	return filepath.EvalSymlinks(f.path)
}

// IgnorePlaintext adds a user-provided plaintext file to .gitignore. A read-only checkout is not an error.
func (f *File) IgnorePlaintext() error {
	if isEncrypted(f.stored) {
		return nil
	}
	path, err := filepath.EvalSymlinks(f.path)
	if err == nil {
		err = gitignore.IgnorePath(f.cluster.Dir, path)
	}
	// A pipe, as from --secrets <(...), resolves to a path that does not exist.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

func (f *File) encodeSecrets(secrets *pki.Secrets) ([]byte, error) {
	data, err := secrets.Marshal()
	if err != nil || len(f.cluster.Secrets.AgeRecipients) == 0 {
		return data, err
	}
	if data, err = encryptSecrets(f.cluster, data); err != nil || f.stored == nil {
		return data, err
	}
	// Do not replace a readable file with one that the user cannot decrypt.
	if _, err := decryptSecrets(data); err != nil {
		return nil, fmt.Errorf("%s is unchanged, because your age key could not decrypt it after encryption to secrets.ageRecipients: %w", f.path, err)
	}
	return data, nil
}
