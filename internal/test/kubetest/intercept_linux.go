package kubetest

import (
	"net/http"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// Interceptor handles a request, and may pass it on to next.
type Interceptor func(request *http.Request, next http.RoundTripper) (*http.Response, error)

type interceptingTransport struct {
	intercept Interceptor
	next      http.RoundTripper
}

func (t interceptingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.intercept(request, t.next)
}

// Intercept returns an administrator's client whose requests go through intercept, to inject faults.
func (a *API) Intercept(intercept Interceptor) *kube.Client {
	config := a.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return interceptingTransport{intercept, next} })
	client, err := kube.New(config)
	testutil.NoError(a.t, err)
	return client
}
