//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/admin/etcdadmin"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const (
	smallQuota  = 12 << 20
	raisedQuota = 32 << 20
	// availableVarBytes is less than the default of 28 snapshots of a full database.
	availableVarBytes = 320 << 20
)

// TestEtcdSpace fills dedicated etcd nodes that have a small quota and a small /var. It operates the
// cluster only with kubectl and kubekiln, through the VIP.
func TestEtcdSpace(t *testing.T) {
	getClusterFile := func(quota int) string {
		return formatTopology(1, 3, fmt.Sprintf("vip: 192.0.2.10\ncontrolPlane: {etcd: {snapshots: {every: 2s}, args: {quota-backend-bytes: %d}}}", quota))
	}
	const server = "--server=https://192.0.2.10:6443"
	c := newContainers(t, getClusterFile(smallQuota))
	c.APIServers = func() []string { return []string{"192.0.2.10:6443"} }
	controlPlane := c.Boot("cp1")
	members := []*nspawn.Machine{c.AddContainer("e1"), c.AddContainer("e2"), c.AddContainer("e3")}
	for _, m := range members {
		mountVar(c, m)
		m.Start()
	}
	c.WaitReady(4)
	for _, m := range members {
		total, available := statVar(c, m)
		c.Must(unix.Mount("", m.Path("/var"), "", unix.MS_REMOUNT, fmt.Sprint("size=", total-available+availableVarBytes)))
	}

	// Old revisions of one object fill the quota, and the members recover without an operator.
	c.fillEtcd(func(int) string { return "history" }, func() bool { return true })
	c.waitUntilWritable("after history filled the quota")
	for _, m := range members {
		c.Expect(m, testutil.EventPattern(console.EtcdDefragmented))
	}

	// Live data fills the quota. The commands work without a write, and a deletion ends the outage.
	c.fillWithLiveData("first", members)
	if table := c.RunKubekiln("etcd", "members", c.File, server); strings.Count(table, "NOSPACE") < 3 {
		t.Errorf("expected the alarm on three members:\n%s", table)
	}
	c.RunKubekiln("etcd", "snapshot", c.File, server, "--out", "full.db")
	verifySnapshot(c, filepath.Join(c.Dir, "full.db"))
	c.RunKubectl("delete", "configmaps", "--selector", "filler", "--wait=false")
	c.waitUntilWritable("after the deletion")

	// A raised quota also ends it, although a member is removed and the API server restarts meanwhile.
	c.fillWithLiveData("second", members)
	for _, m := range members {
		c.Expect(m, testutil.EventPattern(console.EtcdSnapshotDeleted))
	}
	controlPlane.Run("systemctl restart kube-apiserver.service")
	c.WaitUntil("the removal of e3", c.newCommandCheck("etcd", "remove", c.File, server, "e3"))
	nspawn.PowerOff(members[2])
	members = members[:2]
	c.WriteClusterFile(getClusterFile(raisedQuota))
	// The API server stalls until its connections to the powered-off member time out.
	c.WaitUntil("the raised quota", c.newCommandCheck("etcd", "apply-quota", c.File, server))
	c.waitUntilWritable("after the quota was raised")
	var states []etcdadmin.Member
	c.Must(json.Unmarshal([]byte(c.RunKubekiln("etcd", "members", c.File, server, "--json")), &states))
	if states[0].Quota != raisedQuota || states[1].Quota != raisedQuota {
		t.Errorf("expected the quota %d: %+v", raisedQuota, states)
	}

	for _, m := range members {
		_, available := statVar(c, m)
		snapshots, err := filepath.Glob(filepath.Join(m.Path(config.EtcdSnapshotDir), "etcd-*.db"))
		c.Must(err)
		availableMiB := available >> 20
		c.Logf("%s has %d snapshots and %d MiB available", m.Name, len(snapshots), availableMiB)
		if len(snapshots) == 0 || availableMiB < 128 || strings.Contains(m.Journal()+m.Console(), "no space left on device") {
			t.Errorf("%s: expected a snapshot, 128 MiB available, and no ENOSPC in its logs", m.Name)
		}
	}

	// Without kubekiln-node's relay, as on nodes of an older release, the command reaches etcd through a pod.
	for _, m := range members {
		m.Run("systemctl stop kubekiln-etcd.service")
	}
	c.WaitUntil("a snapshot through a pod", c.newCommandCheck("etcd", "snapshot", c.File, server, "--out", "fallback.db"))
	verifySnapshot(c, filepath.Join(c.Dir, "fallback.db"))
}

func statVar(c *containerCluster, m *nspawn.Machine) (total, available int64) {
	var stat unix.Statfs_t
	c.Must(unix.Statfs(m.Path("/var"), &stat))
	return int64(stat.Blocks) * stat.Bsize, int64(stat.Bavail) * stat.Bsize
}

// mountVar mounts a separate, resizable /var for a powered-off machine.
func mountVar(c *containerCluster, m *nspawn.Machine) {
	c.Must(os.MkdirAll(m.Path("/var"), 0o755))
	c.Must(unix.Mount("tmpfs", m.Path("/var"), "tmpfs", 0, "mode=0755,size=2g"))
	c.t.Cleanup(func() {
		nspawn.PowerOff(m)
		journal := m.Journal()
		c.Must(errors.Join(unix.Unmount(m.Path("/var"), unix.MNT_DETACH), os.WriteFile(filepath.Join(c.logDir, m.Name+".journal"), []byte(journal), 0o600)))
	})
}

// putConfigMap creates or replaces a ConfigMap that contains byteCount random bytes.
func (c *containerCluster) putConfigMap(name string, byteCount int) error {
	data := make([]byte, byteCount)
	_, _ = rand.Read(data) // It never fails.
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"filler": "true"}},
		BinaryData: map[string][]byte{"data": data},
	}
	configMaps := c.API().ConfigMaps(metav1.NamespaceDefault)
	_, err := configMaps.Create(c.Ctx, object)
	if apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Update(c.Ctx, name, object)
	}
	return err
}

// fillEtcd writes ConfigMaps until etcd rejects one because its quota is exceeded, and isDone returns true.
func (c *containerCluster) fillEtcd(getName func(index int) string, isDone func() bool) {
	index := 0
	c.WaitUntil("etcd to be full", func() (err error) {
		for ; err == nil; index++ {
			err = c.putConfigMap(getName(index), 256<<10)
		}
		if strings.Contains(err.Error(), "database space exceeded") && isDone() {
			return nil
		}
		return err
	})
}

// fillWithLiveData writes distinct objects until a member reports that defragmentation cannot help.
func (c *containerCluster) fillWithLiveData(prefix string, members []*nspawn.Machine) {
	countReports := func() (count int) {
		for _, m := range members {
			count += countEvents(m, console.EtcdDatabaseFull)
		}
		return count
	}
	initialCount := countReports()
	c.fillEtcd(func(index int) string { return fmt.Sprint(prefix, "-", index) }, func() bool { return countReports() > initialCount })
}

func (c *containerCluster) waitUntilWritable(phase string) {
	c.WaitUntil("a write "+phase, func() error { return c.putConfigMap("probe", 16) })
}

func verifySnapshot(c *containerCluster, path string) {
	data, err := os.ReadFile(path)
	c.Must(err)
	_, err = etcd.VerifySnapshot(bytes.NewReader(data), int64(len(data)))
	c.Must(err)
}
