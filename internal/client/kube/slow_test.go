package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// pipeListener accepts in-memory connections, which work with synctest's fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func newPipeClient(t *testing.T, handler http.HandlerFunc) *Client {
	listener, server := make(pipeListener), &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		synctest.Wait()
		_ = server.Close()
	})
	client, err := New(&rest.Config{Host: "http://127.0.0.1", Dial: func(context.Context, string, string) (net.Conn, error) {
		clientEnd, serverEnd := net.Pipe()
		listener <- serverEnd
		return clientEnd, nil
	}})
	testutil.NoError(t, err)
	return client
}

func TestSlowPaginatedListCompletes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pageCount = 3
		var listRequests atomic.Int32
		client := newPipeClient(t, func(w http.ResponseWriter, r *http.Request) {
			query := r.URL.Query()
			if query.Get("watch") == "true" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
				return
			}
			listRequests.Add(1)
			page, _ := strconv.Atoi(query.Get("continue"))
			next := ""
			if query.Get("limit") != "" && page+1 < pageCount {
				next = strconv.Itoa(page + 1)
			}
			for _, chunk := range []string{`{"metadata": {"resourceVersion": "7", "continue": "` + next + `"},`, `"items": [`,
				fmt.Sprintf(`{"metadata": {"name": "n%d"}}]}`, page)} {
				retry.Sleep(r.Context(), time.Minute)
				fmt.Fprint(w, chunk)
				w.(http.Flusher).Flush()
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := client.Nodes().StartWatch(ctx).WaitUntil(ctx, func(nodes []*corev1.Node) bool { return len(nodes) == pageCount })
		if err != nil || listRequests.Load() != pageCount {
			t.Fatalf("StartWatch sent %d list requests, expected %d: %v", listRequests.Load(), pageCount, err)
		}
		if nodes, err := client.Nodes().List(ctx); err != nil || len(nodes) != pageCount {
			t.Errorf("List returned %d Nodes, expected %d: %v", len(nodes), pageCount, err)
		}
	})
}

func TestStalledResponseFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newPipeClient(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/body") {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		for _, stalledPart := range []string{"headers", "body"} {
			if _, err := client.Nodes().Get(t.Context(), stalledPart); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("stalled %s: got %v, expected a timeout", stalledPart, err)
			}
		}
	})
}

func TestTimeoutKeepsSharedConnection(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			<-r.Context().Done()
		}
	}))
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	testutil.NoError(t, err)
	before := client.CheckReady(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := client.Nodes().List(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, expected a timeout", err)
	}
	if err := errors.Join(before, client.CheckReady(t.Context())); err != nil || connections.Load() != 1 {
		t.Errorf("the client opened %d connections, expected 1: %v", connections.Load(), err)
	}
}
