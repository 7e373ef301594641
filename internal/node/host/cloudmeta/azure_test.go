//go:build linux

package cloudmeta

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestReportReady(t *testing.T) {
	reports := make(chan string, 1)
	service := http.NewServeMux()
	service.Handle("GET /", mockResponses{"GET /machine/?comp=goalstate\nx-ms-version: 2012-11-30": `<GoalState><Incarnation>2</Incarnation>
		<Container><ContainerId>c</ContainerId><RoleInstanceList><RoleInstance><InstanceId>i</InstanceId></RoleInstance></RoleInstanceList></Container>
	</GoalState>`})
	service.HandleFunc("POST /machine", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reports <- string(body)
	})
	m := newTestMachine(t, cluster.PlatformAzure, service, nil)
	testutil.NoError(t, m.ReportReady(t.Context(), m.MetadataURL))
	const expected = "<Health><GoalStateIncarnation>2</GoalStateIncarnation><Container><ContainerId>c</ContainerId><RoleInstanceList><Role>" +
		"<InstanceId>i</InstanceId><Health><State>Ready</State></Health></Role></RoleInstanceList></Container></Health>"
	if actual := <-reports; !strings.HasSuffix(actual, expected) {
		t.Errorf("got report %s, expected suffix %s", actual, expected)
	}
}
