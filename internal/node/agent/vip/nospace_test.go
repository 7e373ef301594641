package vip

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestOnlyHolderKeepsAddressWhileEtcdIsFull(t *testing.T) {
	const noSpace = "etcdserver: mvcc: database space exceeded"
	for _, test := range []struct {
		holder, writeError string
		expectHeld         bool
	}{
		{"cp1", noSpace, true},
		{"cp2", noSpace, false},
		{"", noSpace, false},
		{"cp1", "etcdserver: request timed out", false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.Method == http.MethodGet {
				fmt.Fprintf(w, `{"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": %q}}`, test.holder)
				return
			}
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 500, "message": %q}`, test.writeError)
		}))
		t.Cleanup(server.Close)
		client, err := kube.New(&rest.Config{Host: server.URL})
		testutil.NoError(t, err)
		e := election{client: client, name: "cp1"}
		for attempt := range 2 {
			if err := e.acquireOrRenew(t.Context()); (err == nil) != test.expectHeld {
				t.Errorf("%+v: attempt %d returned %v", test, attempt, err)
			}
		}
	}
}
