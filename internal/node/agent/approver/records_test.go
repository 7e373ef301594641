package approver

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

var namedRecord = &corev1.ConfigMap{Data: map[string]string{credentialKey: namedCredential}}

func newTokenRecord(role, roleLabels string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: map[string]string{credentialKey: tokenCredential, roleKey: role, roleLabelsKey: roleLabels}}
}

func TestInferRecordFromVersion1Status(t *testing.T) {
	const (
		namedStatus   = `{"version":1,"bootID":"b","running":{"config":"c","sandbox":"s","kubernetes":"1.37.2","role":"edge","name":"w1"}}`
		unnamedStatus = `{"version":1,"bootID":"b","running":{"config":"c","sandbox":"s","kubernetes":"1.37.2","role":"edge"}}`
	)
	for description, c := range map[string]struct {
		grantedRole, status string
		expected            map[string]string
	}{
		"named":                 {"edge", namedStatus, namedRecord.Data},
		"unnamed":               {"edge", unnamedStatus, newTokenRecord("edge", "edge=").Data},
		"role not granted":      {"worker", unnamedStatus, nil},
		"unreadable status":     {"edge", "{", nil},
		"no granted role label": {"", namedStatus, nil},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w1", Annotations: map[string]string{slotupdate.StatusAnnotation: c.status}}}
		if c.grantedRole != "" {
			node.Labels = map[string]string{kubeobject.RoleLabelPrefix + c.grantedRole: ""}
		}
		if actual := inferRecord(node); !maps.Equal(actual, c.expected) {
			t.Errorf("%s: got %v, expected %v", description, actual, c.expected)
		}
	}
}

func TestOnlyOrphanedTokenRecordsExpire(t *testing.T) {
	records := Records{"named": namedRecord, "unreadable": {}}
	for _, name := range []string{"registered", "orphaned", "rejoined"} {
		records[name] = newTokenRecord("worker", "")
		records[name].Name, records[name].ResourceVersion = name, name
	}
	nodes := []*corev1.Node{newNode("registered", "192.0.2.21", corev1.ConditionUnknown)}
	var pruner RecordPruner
	start := time.Now()
	early := pruner.findExpired(records, nodes, start)
	records["rejoined"].ResourceVersion = "2"
	if late := pruner.findExpired(records, nodes, start.Add(tokenRecordRetention+time.Second)); len(early) > 0 || !slices.Equal(late, []string{"orphaned"}) {
		t.Errorf("expired at the start: %v; after the retention period: %v", early, late)
	}
}

func TestIsValidToken(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for expiration, expected := range map[string]bool{"": true, "2027-01-02T00:00:00Z": true, "2026-12-31T00:00:00Z": false, "tomorrow": false} {
		secret := &corev1.Secret{Data: map[string][]byte{"expiration": []byte(expiration), "usage-bootstrap-authentication": []byte("true")}}
		if actual := isValidToken(secret, now); actual != expected {
			t.Errorf("expiration %q: got %v, expected %v", expiration, actual, expected)
		}
	}
}
