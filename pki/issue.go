package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/cluster"
)

const serialSize = 16

// issueRecord records when the leaves of one node were issued. Node is empty for the admin's record.
type issueRecord struct {
	Node   string    `yaml:"node,omitempty"`
	Role   string    `yaml:"role,omitempty"`
	Issued time.Time `yaml:"time"`
	// Keys stores RSA keys by leaf name, because Go cannot derive them from a seed.
	Keys map[string]string `yaml:"keys,omitempty"`
}

// Issue returns the certificate and key of leaf l for node. The result is deterministic until Reissue is called.
func (s *Secrets) Issue(node string, l Leaf) (KeyPair, error) {
	record := s.issueRecords[node]
	if record == nil {
		return KeyPair{}, fmt.Errorf("issue %s: the secrets have no entry for node %q", l.Name, node)
	}
	key, err := s.getLeafKey(record, l.Name)
	if err != nil {
		return KeyPair{}, fmt.Errorf("issue %s for %q: parse the stored key: %w", l.Name, node, err)
	}
	content, err := json.Marshal(l)
	if err != nil {
		return KeyPair{}, err
	}
	return s.authorities[l.CA].signLeaf(l, key, s.deriveBytes(record, "serial", string(content))[:serialSize], record.Issued)
}

// Expiry returns the expiry time of the certificate that Issue returns. node must have an entry in the secrets.
func (s *Secrets) Expiry(node string, l Leaf) time.Time {
	return s.authorities[l.CA].computeExpiry(l, s.issueRecords[node].Issued)
}

// Reissue replaces the keys and certificates of nodes ("" is the admin), with now as the issue time.
func (s *Secrets) Reissue(c *cluster.Cluster, nodes []string, now time.Time) error {
	now = truncateToSecond(now)
	for _, name := range nodes {
		record := s.issueRecords[name]
		if record == nil {
			return fmt.Errorf("the cluster has no node %q", name)
		}
		// Keys are derived from the issue time, so it must change.
		if record.Issued.Equal(now) {
			record.Issued = now.Add(time.Second)
		} else {
			record.Issued = now
		}
		record.Keys = nil
	}
	_, err := s.updateIssueRecords(c, now)
	return err
}

func (s *Secrets) deriveBytes(record *issueRecord, purpose, subject string) []byte {
	mac := hmac.New(sha256.New, s.seed)
	fmt.Fprintf(mac, "%s\x00%s\x00%d\x00%s", purpose, record.Node, record.Issued.Unix(), subject)
	return mac.Sum(nil)
}

func (s *Secrets) getLeafKey(record *issueRecord, leaf string) (crypto.Signer, error) {
	if s.file.Keys.Algorithm != cluster.ECDSAP256 {
		return parseKey([]byte(record.Keys[leaf]))
	}
	// About one value in four billion is not a valid P-256 scalar.
	for scalar := s.deriveBytes(record, "key", leaf); ; scalar = s.deriveBytes(record, "retry", string(scalar)) {
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil {
			return key, nil
		}
	}
}

// updateIssueRecords sets the issue time of each node that is new or has a new role, and deletes the records of removed nodes.
func (s *Secrets) updateIssueRecords(c *cluster.Cluster, now time.Time) (changed bool, err error) {
	records := make(map[string]*issueRecord, len(c.Nodes)+1)
	var missing []missingKey
	addRecord := func(node, role string, leaves []Leaf) {
		record := s.issueRecords[node]
		if record == nil || record.Role != role {
			record = &issueRecord{Node: node, Role: role, Issued: now}
		}
		records[node] = record
		for _, l := range leaves {
			if s.file.Keys.Algorithm != cluster.ECDSAP256 && record.Keys[l.Name] == "" {
				missing = append(missing, missingKey{record, l.Name})
			}
		}
	}
	addRecord("", "admin", []Leaf{Admin})
	for i := range c.Nodes {
		addRecord(c.Nodes[i].Name, c.Nodes[i].Role, Leaves(c, &c.Nodes[i]))
	}
	changed = len(missing) > 0 || !maps.Equal(records, s.issueRecords)
	s.issueRecords, s.file.IssueRecords = records, nil
	for _, node := range slices.Sorted(maps.Keys(records)) {
		s.file.IssueRecords = append(s.file.IssueRecords, records[node])
	}
	return changed, generateKeys(missing, s.file.Keys.Algorithm)
}

type missingKey struct {
	record *issueRecord
	leaf   string
}

func generateKeys(missing []missingKey, algorithm cluster.Algorithm) error {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, m := range missing {
		group.Go(func() error {
			key, err := generateKeyPEM(algorithm)
			mu.Lock()
			defer mu.Unlock()
			if m.record.Keys == nil {
				m.record.Keys = map[string]string{}
			}
			m.record.Keys[m.leaf] = key
			return err
		})
	}
	return group.Wait()
}
