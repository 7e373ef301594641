package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
)

// RegisterHandlers adds the routes under /v3/. The listener must verify client certificates.
func (m *Maintainer) RegisterHandlers(mux *http.ServeMux) {
	mux.HandleFunc("POST /v3/"+etcd.MaintenanceStateMethod, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(etcd.MaintenanceState{Defragmenting: m.defragmenting.Load()}) // The client retries.
	})
	mux.Handle("POST /v3/"+etcd.SetQuotaMethod, requireAdmin(m.handleSetQuota))
	mux.Handle("POST /v3/", requireAdmin(m.relayToEtcd))
	mux.Handle("POST /v3/maintenance/snapshot", requireAdmin(func(w http.ResponseWriter, r *http.Request) {
		m.databaseMutex.RLock()
		defer m.databaseMutex.RUnlock()
		m.relayToEtcd(w, r)
	}))
}

// requireAdmin rejects the other certificates of the etcd CA, so that a removed member cannot use the
// relay to bypass the firewall.
func requireAdmin(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 || r.TLS.VerifiedChains[0][0].Subject.CommonName != etcd.AdminCommonName {
			writeError(w, http.StatusForbidden, fmt.Errorf("expected a client certificate with the common name %s", etcd.AdminCommonName))
			return
		}
		next(w, r)
	}
}

// writeError uses the error format of etcd's gateway.
func writeError(w http.ResponseWriter, statusCode int, err error) {
	w.WriteHeader(statusCode)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": err.Error()}) // The status code is sent regardless.
}

func (m *Maintainer) relayToEtcd(w http.ResponseWriter, r *http.Request) {
	proxy := httputil.ReverseProxy{
		Transport: m.local.HTTP.Transport,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host, _ = strings.Cut(m.local.URL, "://")
			request.Out.Host = ""
		},
		// A client that stops reading must not hold databaseMutex and etcd's read transaction indefinitely.
		ModifyResponse: func(response *http.Response) error {
			response.Body = etcd.ProgressReader{ReadCloser: response.Body, OnProgress: func() {
				_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(etcd.SnapshotIdleTimeout)) // It fails only on a closed connection.
			}}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { writeError(w, http.StatusBadGateway, err) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
	proxy.ServeHTTP(w, r)
}

func (m *Maintainer) handleSetQuota(w http.ResponseWriter, r *http.Request) {
	var request etcd.QuotaRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Bytes == 0 {
		writeError(w, http.StatusBadRequest, errors.Join(errors.New("expected a nonzero integer in the field bytes"), err))
		return
	}
	// A client that disconnects must not abort the restart.
	ctx := context.WithoutCancel(r.Context())
	status, err := m.getStatus(ctx, m.local)
	if err == nil {
		err = m.quota.setQuota(ctx, request.Bytes, status.DBSizeQuota)
	}
	if err != nil {
		writeError(w, http.StatusInternalServerError, err)
		return
	}
	_, _ = io.WriteString(w, "{}") // The client retries a request whose response is lost.
}
