package install

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// identifyOwner compares the node in a disk's active slot with spec. It returns an error if it cannot determine
// which cluster that node belongs to.
func identifyOwner(table *layout.Table, content extent.Map, spec *slot.Spec) (class diskClass, description string, err error) {
	if table.FindPartition(layout.PartData) == nil {
		return classUnidentified, "", fmt.Errorf("there is no partition %s", layout.PartData)
	}
	archive, err := table.ReadActiveSlot(content)
	if err != nil {
		return classUnidentified, "", err
	}
	owner, err := archive.ReadSpec()
	if err != nil {
		return classUnidentified, "", err
	}
	description = fmt.Sprintf("the node %s of the cluster %s", owner.Name, owner.Cluster)
	if owner.Name == "" {
		description = fmt.Sprintf("a %s node of the cluster %s", owner.Role, owner.Cluster)
	}
	switch sameCluster, err := isSameCluster(archive, owner, spec); {
	case err != nil:
		return classUnidentified, "", err
	case !sameCluster:
		return classOtherCluster, description, nil
	case isSameNode(owner, spec):
		return classThisNode, description, nil
	}
	return classOtherNode, description, nil
}

// isSameCluster compares cluster IDs. If owner has none it compares CAs or, without a readable config, names.
// A false result lets install.wipe erase the disk, so it needs the ID, the CA and the name all to differ:
// a spec has no checksum, and a cluster whose secrets were lost gets a new ID under its old name.
func isSameCluster(archive slot.Archive, owner, spec *slot.Spec) (bool, error) {
	switch {
	case owner.ClusterID == "":
		trusted, err := trustsCA(archive, spec.CAFingerprint)
		if trusted || err != nil && owner.Cluster == spec.Cluster {
			return true, nil
		}
		return false, cmp.Or(err, fmt.Errorf("its slot has no cluster ID, and its config does not have the CA of the cluster %s", spec.Cluster))
	case owner.ClusterID == spec.ClusterID:
		return true, nil
	case owner.Cluster == spec.Cluster || owner.CAFingerprint == spec.CAFingerprint:
		return false, fmt.Errorf("its cluster %s has the installer's cluster name or CA, but the ID %s instead of %s",
			owner.Cluster, owner.ClusterID, spec.ClusterID)
	}
	return false, nil
}

// trustsCA reports whether the archive's config has a cluster CA certificate with that fingerprint.
func trustsCA(archive slot.Archive, fingerprint string) (bool, error) {
	if !archive.Has(slot.FileConfig) {
		return false, errors.New("its slot has no cluster ID and no config")
	}
	config, err := archive.ReadMember(slot.FileConfig)
	if err != nil {
		return false, err
	}
	m, err := ignition.Parse(config)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(m.Files, func(f machine.File) bool {
		if path.Base(f.Path) != string(pki.ClusterCA)+".crt" {
			return false
		}
		parsed, err := pki.ParseFingerprint(f.Content)
		return err == nil && parsed == fingerprint
	}), nil
}

// isSameNode compares two specs of one cluster: by role if either has no name, and otherwise by name or,
// for a renamed node, by role and MAC.
func isSameNode(owner, spec *slot.Spec) bool {
	if owner.Name == "" || spec.Name == "" {
		return owner.Role == spec.Role
	}
	sharesMAC := slices.ContainsFunc(owner.MACs, func(mac cluster.MAC) bool { return slices.Contains(spec.MACs, mac) })
	return owner.Name == spec.Name || owner.Role == spec.Role && sharesMAC
}
