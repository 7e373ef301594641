package etcd

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// slowGateway sends stream one byte per interval, and then leaves the response open.
type slowGateway struct {
	stream   []byte
	interval time.Duration
}

func (g slowGateway) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if g.stream == nil {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		for chunk := range slices.Chunk(g.stream, 1) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(g.interval):
				_, _ = writer.Write(chunk)
			}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
}

func TestSnapshotTimesOutOnlyWithoutProgress(t *testing.T) {
	stream, _ := encodeGatewayStream([][]byte{[]byte("database")})
	for name, test := range map[string]struct {
		stream        []byte
		expectTimeout bool
	}{
		"no response header": {nil, true},
		"stalled stream":     {stream[:5], true},
		"slow stream":        {stream, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
				defer cancel()
				client := Client{URL: "http://127.0.0.1", HTTP: &http.Client{Transport: slowGateway{test.stream, 50 * time.Second}}}
				start := time.Now()
				err := client.WriteSnapshot(ctx, io.Discard)
				elapsed := time.Since(start)
				if test.expectTimeout && (err == nil || !strings.Contains(err.Error(), "no data") || elapsed > 10*time.Minute) {
					t.Errorf("expected an idle timeout, got %v after %s", err, elapsed)
				}
				if !test.expectTimeout && (err != nil || elapsed < time.Hour) {
					t.Errorf("expected success after more than an hour, got %v after %s", err, elapsed)
				}
			})
		})
	}
}
