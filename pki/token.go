package pki

import (
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
)

// Token is the bootstrap token with which a role's unnamed machines join.
type Token struct {
	ID     string `yaml:"id"`
	Secret string `yaml:"secret"`
	// TTL is the lifetime that Expires was computed from. Both are zero for a token that never expires.
	TTL     time.Duration `yaml:"ttl,omitempty"`
	Expires time.Time     `yaml:"expires,omitempty"`
}

// Value returns the token as a kubelet presents it.
func (t Token) Value() string { return t.ID + "." + t.Secret }

func (t Token) isWellFormed() bool {
	ok, _ := regexp.MatchString(`^[a-z0-9]{6}\.[a-z0-9]{16}$`, t.Value())
	return ok
}

func newToken() Token {
	text := strings.ToLower(rand.Text())
	return Token{ID: text[:6], Secret: text[6:22]}
}

func (t Token) withTTL(ttl time.Duration, now time.Time) Token {
	t.TTL, t.Expires = ttl, time.Time{}
	if ttl > 0 {
		t.Expires = now.Add(ttl)
	}
	return t
}

// Token returns the token of a worker role.
func (s *Secrets) Token(role string) Token { return s.file.Tokens[role] }

// Generation returns a counter that increases whenever the set of tokens changes.
func (s *Secrets) Generation() int { return s.file.Generation }

// RaiseGeneration sets the generation to minimum if it is lower, and reports whether it was.
func (s *Secrets) RaiseGeneration(minimum int) (changed bool) {
	changed = s.file.Generation < minimum
	s.file.Generation = max(s.file.Generation, minimum)
	return changed
}

// RotateToken replaces the token of a worker role and increments the generation.
func (s *Secrets) RotateToken(role string, now time.Time) error {
	old, ok := s.file.Tokens[role]
	if !ok {
		return fmt.Errorf("the role %q has no token: only worker roles do", role)
	}
	s.file.Tokens[role] = newToken().withTTL(old.TTL, truncateToSecond(now))
	s.file.Generation++
	return nil
}

// updateTokens ensures that each worker role has a token, and deletes the tokens of removed roles.
func (s *Secrets) updateTokens(c *cluster.Cluster, now time.Time) (changed bool) {
	settings := c.BootstrapToken
	tokens := map[string]Token{}
	for role := range c.Roles {
		if !cluster.IsWorkerRole(role) {
			continue
		}
		old, exists := s.file.Tokens[role]
		token := old
		if role == cluster.RoleWorker && settings.Value != "" {
			token.ID, token.Secret, _ = strings.Cut(string(settings.Value), ".")
		} else if !exists {
			token = newToken()
		}
		if token != old || token.TTL != settings.TTL {
			token = token.withTTL(settings.TTL, now)
		}
		tokens[role] = token
	}
	if maps.Equal(tokens, s.file.Tokens) {
		return false
	}
	s.file.Tokens = tokens
	s.file.Generation++
	return true
}
