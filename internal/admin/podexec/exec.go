package podexec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

// The channels of an exec.
const (
	stdinChannel = iota
	stdoutChannel
	stderrChannel
	statusChannel
)

const (
	// Pings prevent a load balancer from closing an idle stream, and detect an unreachable node.
	pingInterval = 10 * time.Second
	idleTimeout  = 90 * time.Second
	// exitStatusTimeout bounds the wait for the command's exit status after a communication error.
	exitStatusTimeout = 3 * time.Second
	// maxOutputBytes bounds the size of a message and of the captured standard error.
	maxOutputBytes = 1 << 20
)

// ExitError means that the command exited with status 1, as opposed to being killed or disconnected.
type ExitError struct{ Stderr string }

func (e *ExitError) Error() string { return strings.TrimSpace(e.Stderr) }

// Exec runs command in pod and waits for it to exit. communicate receives its standard input and output, and must read all
// of the output. The input is never closed, so the command must know how many bytes to read.
func Exec(ctx context.Context, api *kube.Client, pod string, command []string, communicate func(io.ReadWriter) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	socket, err := DialWebSocket(ctx, api, pod, "exec", url.Values{"command": command, "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	go func() {
		for retry.Sleep(ctx, pingInterval) {
			_ = socket.WriteControl(websocket.PingMessage, nil, time.Now().Add(idleTimeout)) // The reader detects a lost connection.
		}
	}()
	output, outputWriter := io.Pipe()
	result := make(chan error, 1)
	go func() {
		result <- receiveOutput(socket, outputWriter)
		outputWriter.Close()
		cancel()
	}()
	communicateErr := communicate(struct {
		io.Reader
		io.Writer
	}{output, stdinWriter{socket}})
	output.Close()
	if communicateErr != nil {
		defer time.AfterFunc(exitStatusTimeout, cancel).Stop()
	}
	err = <-result
	if communicateErr != nil && !errors.As(err, new(*ExitError)) {
		return fmt.Errorf("communicate with the pod %s: %w", pod, communicateErr)
	}
	return err
}

type stdinWriter struct{ socket *websocket.Conn }

func (in stdinWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, maxInputBytes) {
		if err := in.socket.WriteMessage(websocket.BinaryMessage, append([]byte{stdinChannel}, chunk...)); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// receiveOutput copies the command's standard output to output, and returns its exit status as an error.
func receiveOutput(socket *websocket.Conn, output io.Writer) error {
	extendDeadline := func(string) error { return socket.SetReadDeadline(time.Now().Add(idleTimeout)) }
	socket.SetPongHandler(extendDeadline)
	socket.SetReadLimit(maxOutputBytes)
	var errorOutput strings.Builder
	for {
		_ = extendDeadline("") // Reading fails too if this does.
		_, message, err := socket.ReadMessage()
		switch {
		case err != nil:
			return fmt.Errorf("the connection to the node was lost: %w", err)
		case len(message) < 2:
		case message[0] == stdoutChannel:
			_, _ = output.Write(message[1:]) // It fails only once communicate has returned.
		case message[0] == stderrChannel && errorOutput.Len() < maxOutputBytes:
			errorOutput.Write(message[1:])
		case message[0] == statusChannel:
			return parseExitStatus(message[1:], errorOutput.String())
		}
	}
}

func parseExitStatus(message []byte, stderr string) error {
	var status metav1.Status
	if err := json.Unmarshal(message, &status); err != nil {
		return fmt.Errorf("read the command's exit status: %w", err)
	}
	switch {
	case status.Status == metav1.StatusSuccess:
		return nil
	case status.Details != nil && slices.Contains(status.Details.Causes, metav1.StatusCause{Type: "ExitCode", Message: "1"}):
		return &ExitError{stderr}
	default:
		return errors.New(strings.TrimSpace(status.Message + " " + stderr))
	}
}
