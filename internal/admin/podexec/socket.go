package podexec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// protocol starts each message with the number of its channel. The API server and the kubelet forward it without parsing.
const protocol = "v4.channel.k8s.io"

// maxInputBytes is the maximum payload of a message. A longer message would be split into frames, and the node treats each
// frame as a message whose first byte is a channel number.
const maxInputBytes = 32 << 10

// DialWebSocket opens a streaming subresource of a pod in kube-system. client-go's WebSocket client
// ignores a client's dialer, and therefore its server selection.
func DialWebSocket(ctx context.Context, api *kube.Client, pod, subresource string, query url.Values) (*websocket.Conn, error) {
	config := api.Config()
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	target := api.Request(http.MethodGet, "/api/v1/namespaces/"+metav1.NamespaceSystem+"/pods/"+pod+"/"+subresource).URL()
	target.Scheme, target.RawQuery = "wss", query.Encode()
	dialer := websocket.Dialer{NetDialContext: config.Dial, Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, Subprotocols: []string{protocol}}
	dialer.WriteBufferSize = 1 + maxInputBytes
	socket, resp, err := dialer.DialContext(ctx, target.String(), nil) //nolint:bodyclose // The body is a copy in memory.
	if errors.Is(err, websocket.ErrBadHandshake) {
		reason, _ := io.ReadAll(resp.Body)
		err = fmt.Errorf("%s: %s", resp.Status, reason)
	}
	if err != nil {
		return nil, fmt.Errorf("%s of the pod %s: %w", subresource, pod, err)
	}
	return socket, nil
}
