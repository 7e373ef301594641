package approver

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// A name record is a ConfigMap in kube-system, where nodes cannot write. It stores which kind of
// credential a node name joined with, since the control plane has no list of workers.
const (
	recordPrefix = "kubekiln-node-"
	recordLabel  = "kubekiln.io/node-record"

	// credentialKey has the value namedCredential or tokenCredential.
	credentialKey   = "credential"
	namedCredential = "named"
	tokenCredential = "token"
	// roleKey and roleLabelsKey store the token's role and the extra role labels that it grants.
	roleKey       = "role"
	roleLabelsKey = "roleLabels"
	// requestKey names the approved request, so that each join changes the record's resourceVersion.
	requestKey = "request"

	// tokenRecordRetention is how long a token's record is retained after its Node is deleted.
	tokenRecordRetention = 7 * 24 * time.Hour
)

// Records maps node names to their name records.
type Records map[string]*corev1.ConfigMap

// WatchRecords returns a cache of the name records that is updated until ctx ends.
func WatchRecords(ctx context.Context, c *kube.Client) *kube.WatchCache[corev1.ConfigMap] {
	return c.ConfigMaps(metav1.NamespaceSystem).WithLabels(recordLabel).StartWatch(ctx)
}

// IndexRecords indexes a snapshot of WatchRecords.
func IndexRecords(configMaps []*corev1.ConfigMap) Records {
	records := make(Records, len(configMaps))
	for _, configMap := range configMaps {
		records[strings.TrimPrefix(configMap.Name, recordPrefix)] = configMap
	}
	return records
}

// IsNamed reports whether a named credential has used nodeName. An unreadable record counts as named.
func (r Records) IsNamed(nodeName string) bool {
	return r[nodeName] != nil && r[nodeName].Data[credentialKey] != tokenCredential
}

// writeRecord fails if r is out of date for nodeName, so no decision depends on a stale record.
func (r Records) writeRecord(ctx context.Context, c *kube.Client, nodeName string, data map[string]string) (err error) {
	configMaps := c.ConfigMaps(metav1.NamespaceSystem)
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: recordPrefix + nodeName, Labels: map[string]string{recordLabel: ""}},
		Data:       data,
	}
	if previous := r[nodeName]; previous == nil {
		record, err = configMaps.Create(ctx, record)
	} else {
		record.ResourceVersion = previous.ResourceVersion
		record, err = configMaps.Update(ctx, record.Name, record)
	}
	if err != nil {
		return fmt.Errorf("write the ConfigMap kube-system/%s%s: %w", recordPrefix, nodeName, err)
	}
	r[nodeName] = record
	return nil
}

// inferRecord returns the record of a worker that an approver without records admitted, or nil. The node's
// own status decides only whether its own name is reserved, and it keeps the role labels that it has.
func inferRecord(node *corev1.Node) map[string]string {
	granted := getRoleLabels(node, kubeobject.RoleLabelPrefix)
	if len(granted) == 0 || kubeobject.HasRole(node, cluster.RoleControlPlane) {
		return nil
	}
	switch status := slotupdate.ParseStatus(node.Annotations); {
	case status == nil:
		return nil
	case status.Running.Name != "":
		return map[string]string{credentialKey: namedCredential}
	case kubeobject.HasRole(node, status.Running.Role):
		return map[string]string{credentialKey: tokenCredential, roleKey: status.Running.Role, roleLabelsKey: labels.Set(granted).String()}
	}
	return nil
}

// RecordPruner deletes the records of token-joined nodes that no longer exist, which an autoscaler would
// accumulate without bound. It measures time on this machine's monotonic clock.
type RecordPruner struct {
	// orphanedSince is keyed by a record's resourceVersion.
	orphanedSince map[string]time.Time
}

// Prune deletes the token records that have had no Node for tokenRecordRetention.
func (p *RecordPruner) Prune(ctx context.Context, c *kube.Client, records Records, nodes []*corev1.Node) error {
	for _, name := range p.findExpired(records, nodes, time.Now()) {
		if err := c.ConfigMaps(metav1.NamespaceSystem).Delete(ctx, name); isUnexpectedError(err) {
			return fmt.Errorf("delete the ConfigMap kube-system/%s: %w", name, err)
		}
	}
	return nil
}

func (p *RecordPruner) findExpired(records Records, nodes []*corev1.Node, now time.Time) (configMapNames []string) {
	registered, orphanedSince := map[string]bool{}, map[string]time.Time{}
	for _, node := range nodes {
		registered[node.Name] = true
	}
	for nodeName, record := range records {
		if registered[nodeName] || records.IsNamed(nodeName) {
			continue
		}
		since, wasOrphaned := p.orphanedSince[record.ResourceVersion]
		if !wasOrphaned {
			since = now
		}
		if orphanedSince[record.ResourceVersion] = since; now.Sub(since) > tokenRecordRetention {
			configMapNames = append(configMapNames, record.Name)
		}
	}
	p.orphanedSince = orphanedSince
	return configMapNames
}
