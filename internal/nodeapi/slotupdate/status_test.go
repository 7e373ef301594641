package slotupdate

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// statusVersion1 has every key that nodes of the first release report and store.
const statusVersion1 = `{"version":1,"bootID":"b","onTrial":true,
	"running":{"config":"c","etcd":"3.7.4","sandbox":"pause:3","labels":{"a":"b"},"taints":[{"key":"k","value":"v","effect":"NoSchedule"}],
		"system":"s","kubernetes":"1.37.2","role":"control-plane","name":"cp1","rollout":2,
		"fixed":{"role":"control-plane","pod range":"10.244.0.0/16","Service range":"10.96.0.0/12",
			"etcd address":"192.0.2.11","etcd data folder":"/var/lib/etcd"}},
	"idle":{"config":"d","sandbox":"pause:3","kubernetes":"1.36.8","role":"control-plane","proven":true,"tried":true,"lacked":"kubelet"}}`

func TestStatusVersion1PreservesEveryKey(t *testing.T) {
	status := ParseStatus(map[string]string{StatusAnnotation: statusVersion1})
	if status == nil || !status.Running.RunsEtcd() {
		t.Fatalf("decoded %+v, expected the status of an etcd member", status)
	}
	encoded, err := json.Marshal(status)
	testutil.NoError(t, err)
	var expected, actual any
	testutil.NoError(t, json.Unmarshal([]byte(statusVersion1), &expected))
	if err := json.Unmarshal(encoded, &actual); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("encoded %s (%v), expected %s", encoded, err, statusVersion1)
	}
}

func TestStatusDoesNotDependOnOtherFormats(t *testing.T) {
	original := config.ConfigFormat
	t.Cleanup(func() { config.ConfigFormat = original })
	config.ConfigFormat.Version++
	if ParseStatus(map[string]string{StatusAnnotation: statusVersion1}) == nil {
		t.Error("a new version of the config format made an installed node's status unreadable")
	}
}
