package project

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/pki"
)

// Credential is a CA, certificate or token, without its secret.
type Credential struct {
	// Kind is ca, certificate or token.
	Kind string `json:"kind"`
	// Name is a CA's or certificate's path in the PKI directory, or a token's role.
	Name    string `json:"name"`
	Node    string `json:"node,omitzero"`
	CA      pki.CA `json:"ca,omitzero"`
	Subject string `json:"subject,omitzero"`
	// Expires is zero for a token that never expires.
	Expires   time.Time `json:"expires,omitzero"`
	RenewedBy string    `json:"renewedBy,omitzero"`
}

// ListCredentials lists the project's CAs, certificates and tokens.
func (p *Project) ListCredentials() []Credential {
	var all []Credential
	for _, ca := range pki.CAs {
		all = append(all, Credential{Kind: "ca", Name: string(ca), Expires: p.Secrets.CAExpiry(ca)})
	}
	addLeaf := func(node string, l pki.Leaf, renewedBy string) {
		if l.ExpiresWithCA {
			renewedBy = ""
		}
		all = append(all, Credential{"certificate", l.Name, node, l.CA, l.CommonName, p.Secrets.Expiry(node, l), renewedBy})
	}
	addLeaf("", pki.Admin, "kubekiln certs renew")
	for _, role := range p.WorkerRoles() {
		token := p.Secrets.Token(role)
		all = append(all, Credential{Kind: "token", Name: role, Subject: "system:bootstrap:" + token.ID, Expires: token.Expires, RenewedBy: "kubekiln token rotate"})
	}
	for i, n := range p.Cluster.Nodes {
		for _, l := range pki.Leaves(p.Cluster, &p.Cluster.Nodes[i]) {
			addLeaf(n.Name, l, "the node")
		}
	}
	return all
}

// WorkerRoles lists the roles that have a token, sorted.
func (p *Project) WorkerRoles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Cluster.Roles)), func(role string) bool { return !cluster.IsWorkerRole(role) })
}

// Reissue renews the certificates of nodes and, if admin is set, of the admin. Call it before generating any machine, and call
// Save afterwards.
func (p *Project) Reissue(admin bool, nodes []string, now time.Time) error {
	if slices.Contains(nodes, "") {
		return errors.New("a node's name is empty")
	}
	if admin {
		nodes = append([]string{""}, nodes...)
	}
	p.unsaved = true
	return p.Secrets.Reissue(p.Cluster, nodes, now)
}

// RotateToken replaces a role's token. Call it before generating any machine, and call Save afterwards.
func (p *Project) RotateToken(role string, now time.Time) error {
	if role == cluster.RoleWorker && p.Cluster.BootstrapToken.Value != "" {
		return p.Cluster.Problemf("bootstrapToken.value", "sets the worker role's token; change it there, then run kubekiln build and kubekiln token apply")
	}
	oldID := p.Secrets.Token(role).ID
	if err := p.Secrets.RotateToken(role, now); err != nil {
		return err
	}
	p.AddRotatedTokens(oldID)
	p.unsaved, p.rotatedRoles = true, append(p.rotatedRoles, role)
	return nil
}
