package project

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

// findOutdatedTokens compares the secrets, as read from their file, with the lock file. If their
// generation is lower, any of their tokens may have been revoked since.
func (p *Project) findOutdatedTokens() {
	p.AddRotatedTokens(p.lock.RotatedTokens...)
	if p.Secrets.Generation() >= p.lock.Generation {
		return
	}
	for _, role := range p.WorkerRoles() {
		if role != cluster.RoleWorker || p.Cluster.BootstrapToken.Value == "" {
			p.outdatedTokens = append(p.outdatedTokens, p.Secrets.Token(role).ID)
		}
	}
}

// RotatedTokens returns the sorted IDs of the tokens that are known to be revoked.
func (p *Project) RotatedTokens() []string { return p.rotatedTokens }

// AddRotatedTokens records that the tokens with the given IDs are revoked, so that CheckTokens rejects them.
func (p *Project) AddRotatedTokens(ids ...string) {
	p.rotatedTokens = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.rotatedTokens, ids))))
}

// CheckTokens fails if the secrets file is an older copy, whose tokens may have been revoked.
func (p *Project) CheckTokens() error {
	roles := slices.DeleteFunc(p.WorkerRoles(), func(role string) bool {
		id := p.Secrets.Token(role).ID
		return !slices.Contains(p.rotatedTokens, id) && !slices.Contains(p.outdatedTokens, id)
	})
	if len(roles) == 0 {
		return nil
	}
	affected := slices.Compact(slices.Sorted(slices.Values(slices.Concat(roles, p.rotatedRoles))))
	return fmt.Errorf("%s is out of date: the tokens have changed since it was written, and it could restore a revoked token of the roles %s. "+
		"Restore the current copy or, if that is lost, run: kubekiln token rotate FILE --role %s",
		p.SecretsFile, strings.Join(roles, ", "), strings.Join(affected, ","))
}
