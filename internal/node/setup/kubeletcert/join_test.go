package kubeletcert

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/rest"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// fakeCSRServer stores requests in memory. It loses the response to the first create, denies the first
// deniedCount requests, and signs the others.
type fakeCSRServer struct {
	deniedCount int
	requests    map[string]*kube.CSR
}

func (s *fakeCSRServer) RoundTrip(r *http.Request) (*http.Response, error) {
	response, name := httptest.NewRecorder(), path.Base(r.URL.Path)
	if r.Method == http.MethodPost {
		var request kube.CSR
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return nil, err
		}
		if name = request.Name; name == "" {
			name = fmt.Sprint(request.GenerateName, len(s.requests))
		}
		if s.requests[name] != nil {
			response.WriteHeader(http.StatusConflict)
			return response.Result(), nil
		}
		if len(s.requests) < s.deniedCount {
			request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied}}
		} else {
			request.Status.Certificate = []byte("certificate")
		}
		request.Name, s.requests[name] = name, &request
		if len(s.requests) == 1 {
			return nil, context.DeadlineExceeded
		}
	}
	err := json.NewEncoder(response).Encode(s.requests[name])
	return response.Result(), err
}

func TestRequestCertificateResendsOnlyDeniedRequests(t *testing.T) {
	for _, deniedCount := range []int{0, 2} {
		synctest.Test(t, func(t *testing.T) {
			server := &fakeCSRServer{deniedCount: deniedCount, requests: map[string]*kube.CSR{}}
			client, err := kube.New(&rest.Config{Host: "http://127.0.0.1", WrapTransport: func(http.RoundTripper) http.RoundTripper { return server }})
			testutil.NoError(t, err)
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			pair, err := requestCertificate(ctx, client, "w1")
			if err != nil || !strings.HasPrefix(string(pair), "certificate") || len(server.requests) != deniedCount+1 {
				t.Errorf("%d denials: created %d requests, expected %d: %v", deniedCount, len(server.requests), deniedCount+1, err)
			}
			if elapsed := time.Since(start); elapsed < time.Duration(deniedCount)*time.Minute {
				t.Errorf("%d denied requests were resent within %s", deniedCount, elapsed)
			}
		})
	}
}
