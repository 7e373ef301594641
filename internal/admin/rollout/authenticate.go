package rollout

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/client-go/util/cert"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/units"
)

// errWrongCredential means that the peer completed the handshake, and is not the target.
var errWrongCredential = errors.New("the node does not have the credential")

// authenticateNode returns a session whose peer has a credential of target, and the change from the labels
// and taints that the node was configured with to those of the cluster file.
func authenticateNode(stream io.ReadWriter, p *project.Project, target project.Target) (io.ReadWriter, *registrationChange, error) {
	admin, err := p.Secrets.Issue("", pki.Admin)
	if err != nil {
		return nil, nil, err
	}
	desired, err := p.DescribeRelease(target)
	if err != nil {
		return nil, nil, err
	}
	session, err := slotupdate.AcceptSession(stream, admin)
	if err != nil {
		return nil, nil, err
	}
	change := &registrationChange{To: desired.Release.Registration}
	var running *slotupdate.Release
	if ca, isMember := slotupdate.GetMemberCA(target.Role); isMember {
		running, err = verifyMember(session, p.Secrets, ca)
	} else {
		change.To = desired.KubeletRegistration
		running, err = verifyWorker(session.Identity.Config, p.Secrets)
	}
	// A named node keeps its credential when its role changes.
	if err == nil && (running.Name != desired.Release.Name || running.Name == "" && running.Role != target.Role) {
		err = fmt.Errorf("its config has the name %q and the role %q", running.Name, running.Role)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w of %s, and received no config: %s; replace the machine, or delete the Node",
			errWrongCredential, target.Dir(), sanitizeText(err.Error()))
	}
	change.From = running.Registration
	return session, change, nil
}

// verifyMember compares public keys, so that a renewed CA certificate makes no difference.
func verifyMember(session *slotupdate.Session, secrets *pki.Secrets, ca pki.CA) (*slotupdate.Release, error) {
	expected, err := cert.ParseCertsPEM(secrets.CA(ca).Cert)
	if err != nil {
		return nil, err
	}
	if len(session.PeerCertificates) == 0 || session.Identity.Release == nil ||
		!bytes.Equal(session.PeerCertificates[0].RawSubjectPublicKeyInfo, expected[0].RawSubjectPublicKeyInfo) {
		return nil, fmt.Errorf("it did not sign the handshake with %s.key", ca)
	}
	return session.Identity.Release, nil
}

// verifyWorker returns a release in which only Name, Role and Registration are authenticated.
func verifyWorker(config []byte, secrets *pki.Secrets) (*slotupdate.Release, error) {
	parsed, err := parseUncompressedConfig(config)
	if err != nil {
		return nil, err
	}
	return units.VerifyWorkerConfig(secrets, parsed)
}

// parseUncompressedConfig rejects compressed content. A slot's config has none, and it could exhaust memory.
func parseUncompressedConfig(config []byte) (*machine.Machine, error) {
	var outline struct {
		Ignition struct {
			Config struct{ Replace struct{ Source string } }
		}
		Storage struct {
			Files []struct{ Contents struct{ Compression string } }
		}
	}
	if err := json.Unmarshal(config, &outline); err != nil {
		return nil, fmt.Errorf("read its config: %w", err)
	}
	isCompressed := outline.Ignition.Config.Replace.Source != ""
	for _, file := range outline.Storage.Files {
		isCompressed = isCompressed || file.Contents.Compression != ""
	}
	if isCompressed {
		return nil, errors.New("its config has compressed or indirect content")
	}
	return ignition.Parse(config)
}
