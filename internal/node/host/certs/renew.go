// Package certs issues and renews the certificates of a machine that stores their CA's key.
package certs

import (
	"errors"
	"path"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// IssueDue issues the leaf certificates that are missing or about to expire, and returns their names. A failure for one
// leaf does not block the others.
func IssueDue(root host.Root, credentials *config.Credentials, now time.Time) (issued []string, err error) {
	if credentials == nil {
		return nil, nil
	}
	var failures []error
	for _, leaf := range credentials.Leaves {
		pair, due, err := pki.Renew(root.Path(credentials.Directory), credentials.Algorithm, leaf.Leaf, now)
		if due {
			err = writeKeyPair(root, path.Join(credentials.Directory, leaf.Name), pair, leaf.Owner)
		}
		if err != nil {
			failures = append(failures, err)
		} else if due {
			issued = append(issued, leaf.Name)
		}
	}
	return issued, errors.Join(failures...)
}

func writeKeyPair(root host.Root, pathPrefix string, pair pki.KeyPair, owner machine.Owner) error {
	if err := root.Write(machine.File{Path: pathPrefix + ".key", Content: pair.Key, Mode: 0o600, Owner: owner}); err != nil {
		return err
	}
	return root.Write(machine.File{Path: pathPrefix + ".crt", Content: pair.Cert, Mode: 0o644})
}
