package units

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func TestEtcdQuotaIsInNodeConfigAndCanBeOverridden(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, "controlPlane: {etcd: {args: {quota-backend-bytes: 33554432}}}"+threeNodes), "cp1")
	m.expectContent(config.Path, "33554432")
	m.expectContent(etcdUnit, "--quota-backend-bytes=33554432", "EnvironmentFile=-"+config.EtcdQuotaFile, "$"+config.EtcdQuotaVariable+"\n")
}
