package etcdadmin

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strconv"

	"github.com/gorilla/websocket"

	"github.com/kubekiln/kubekiln/internal/admin/podexec"
	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// Each port-forward message starts with its channel number. The first message on each channel only repeats the port.
const (
	dataChannel = iota
	errorChannel
)

// dialPortForward connects to a port on the loopback interface of a pod in kube-system.
func dialPortForward(ctx context.Context, api *kube.Client, pod string, port int) (net.Conn, error) {
	socket, err := podexec.DialWebSocket(ctx, api, pod, "portforward", url.Values{"ports": {strconv.Itoa(port)}})
	if err != nil {
		return nil, err
	}
	return &portForwardConn{Conn: socket.NetConn(), socket: socket}, nil
}

// portForwardConn is the data channel. The embedded connection provides deadlines, addresses and Close.
type portForwardConn struct {
	net.Conn
	socket        *websocket.Conn
	isChannelOpen [2]bool
	unread        []byte
}

func (s *portForwardConn) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		_, message, err := s.socket.ReadMessage()
		switch {
		case err != nil:
			return 0, err
		case len(message) == 0 || message[0] > errorChannel:
		case !s.isChannelOpen[message[0]]:
			s.isChannelOpen[message[0]] = true
		case message[0] == errorChannel:
			return 0, errors.New(string(message[1:]))
		default:
			s.unread = message[1:]
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *portForwardConn) Write(p []byte) (int, error) {
	if err := s.socket.WriteMessage(websocket.BinaryMessage, append([]byte{dataChannel}, p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}
