// Package terraform exports a cluster as a Terraform and OpenTofu module. The module's code is fixed
// and reads the cluster from files, so user input is never evaluated as an expression.
package terraform

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
)

// Dir is the module's directory in the output.
const Dir = "terraform"

//go:embed main.tf
var moduleSource []byte

// clusterDescription is cluster.json. It contains no secret.
type clusterDescription struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// The paths are relative to the module, so that a checkout can be at any path.
	ClusterFile string             `json:"cluster_file"`
	SecretsFile string             `json:"secrets_file"`
	Nodes       map[string]machine `json:"nodes"`
	Roles       map[string]machine `json:"roles"`
}

type machine struct {
	ID         string           `json:"id"`
	Role       string           `json:"role"`
	EtcdMember bool             `json:"etcd_member"`
	Addresses  []netip.Addr     `json:"addresses"`
	MACs       []cluster.MAC    `json:"macs"`
	OS         cluster.OS       `json:"os"`
	Platform   cluster.Platform `json:"platform"`
	Arch       string           `json:"arch"`
	File       string           `json:"file"`
	Binary     bool             `json:"binary"`
}

// Export calls write, from several goroutines, with each file of a module that will be stored in the directory dir.
func Export(ctx context.Context, p *project.Project, clusterFile, dir string, write func(name string, data []byte) error) error {
	d := clusterDescription{Name: p.Cluster.Name, ID: computeDigest(p.Secrets.ID()), Nodes: map[string]machine{}, Roles: map[string]machine{}}
	var err error
	if d.ClusterFile, err = getRelativePath(dir, clusterFile); err != nil {
		return err
	}
	if d.SecretsFile, err = getRelativePath(dir, p.SecretsFile); err != nil {
		return err
	}
	members := p.Cluster.ListEtcdMembers()
	var mu sync.Mutex
	err = project.ForEachTarget(ctx, p.Targets(), func(_ int, t project.Target) error {
		payload, err := p.BuildPayload(t)
		if err != nil || payload.Files[t.NativeFile()] == nil {
			return err
		}
		for _, name := range []string{t.NativeFile(), project.MetaDataFile, project.NetworkConfigFile} {
			if data := payload.Files[name]; data != nil {
				err = errors.Join(err, write(path.Join(t.Dir(), name), data))
			}
		}
		m := describeMachine(d.ID, t, payload, slices.ContainsFunc(members, func(n *cluster.Node) bool { return n.Role == t.Role }))
		mu.Lock()
		defer mu.Unlock()
		if t.Node == nil {
			d.Roles[t.Role] = m
		} else {
			d.Nodes[t.Node.Name] = m
		}
		return err
	})
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	kubeconfig, err := p.AdminKubeconfig("")
	return errors.Join(err, write("main.tf", moduleSource), write("cluster.json", append(data, '\n')), write(project.AdminKubeconfigFile, kubeconfig))
}

// describeMachine returns the cluster.json entry of t. An etcd member's ID changes only with its revision. If it depended on
// the user data, as other machines' IDs do, one version change would replace all members concurrently.
func describeMachine(clusterID string, t project.Target, payload *project.Payload, isEtcdMember bool) machine {
	userData := payload.Files[t.NativeFile()]
	m := machine{
		Role: t.Role, EtcdMember: isEtcdMember, Addresses: []netip.Addr{}, MACs: []cluster.MAC{},
		OS: t.Settings.OS, Platform: t.Settings.Platform, Arch: t.Settings.Arch, File: t.NativeFile(), Binary: !utf8.Valid(userData),
	}
	revision := ""
	if t.Node != nil {
		m.Addresses, m.MACs, revision = t.Node.IPs(), append(m.MACs, t.Node.MACs...), t.Node.Revision
	}
	if isEtcdMember {
		m.ID = computeDigest(clusterID, t.Dir(), revision)
	} else {
		m.ID = computeDigest(clusterID, string(userData), string(payload.Files[project.NetworkConfigFile]))
	}
	return m
}

// computeDigest must remain stable, because a changed ID replaces a machine.
func computeDigest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}

func getRelativePath(dir, file string) (string, error) {
	from, errFrom := filepath.Abs(dir)
	to, errTo := filepath.Abs(file)
	rel, err := filepath.Rel(from, to)
	if err := errors.Join(errFrom, errTo, err); err != nil {
		return "", fmt.Errorf("compute the path of %s relative to %s: %w", file, dir, err)
	}
	return filepath.ToSlash(rel), nil
}
