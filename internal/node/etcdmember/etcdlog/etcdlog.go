// Package etcdlog prints the events and errors of an etcd member's loops on the console, each with its code.
package etcdlog

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// Error is an error that carries the code of its console line.
type Error struct {
	Code console.Code
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf is like fmt.Errorf, and attaches code to the error.
func Errorf(code console.Code, format string, args ...any) error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// GetCode returns the code of the outermost Error in err, or fallback if there is none.
func GetCode(err error, fallback console.Code) console.Code {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return fallback
}

// Printf prints a console line whose message starts with "etcd: ".
func Printf(code console.Code, format string, args ...any) {
	console.Printf(code, "etcd: %s", fmt.Sprintf(format, args...))
}

// RunPeriodically calls task after each interval until ctx ends, and prints its error unless it equals the previous one.
// The line starts with taskName, and has the code fallback if the error carries none. A slow task is called less often,
// so that it adds little load to a slow machine.
func RunPeriodically(ctx context.Context, fallback console.Code, taskName string, interval time.Duration, task func(context.Context) error) {
	const latencyFactor, maxExtraDelay = 20, 30 * time.Second
	var lastMessage string
	var extraDelay time.Duration
	// Unlike that of retry.Every, this jitter never shortens the interval: an early call would find that no snapshot is due yet.
	for retry.Sleep(ctx, wait.Jitter(interval, 0.2)+extraDelay) {
		start := time.Now()
		err := task(ctx)
		extraDelay = min(latencyFactor*time.Since(start), maxExtraDelay)
		if err == nil {
			lastMessage = ""
		} else if ctx.Err() == nil && err.Error() != lastMessage {
			lastMessage = err.Error()
			Printf(GetCode(err, fallback), "%s: %s", taskName, lastMessage)
		}
	}
}

// DescribeError returns the cause of a failed request without the parts that vary between attempts,
// such as the source port, so that a repeated failure is logged once.
func DescribeError(err error) string {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) {
		return "unreachable or timed out"
	}
	if _, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return "its certificate is expired, not yet valid or otherwise invalid; check both clocks"
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err.Error()
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err.Error()
	}
	return err.Error()
}
