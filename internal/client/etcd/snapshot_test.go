package etcd

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// encodeGatewayStream encodes chunks and their checksum as the gateway does, and also returns the resulting file.
func encodeGatewayStream(chunks [][]byte) (stream, file []byte) {
	sum := sha256.Sum256(slices.Concat(chunks...))
	for _, blob := range append(slices.Clone(chunks), sum[:]) {
		line, _ := json.Marshal(map[string]map[string][]byte{"result": {"blob": blob}})
		stream, file = slices.Concat(stream, line, []byte("\n")), append(file, blob...)
	}
	return stream, file
}

func TestSnapshotRejectsTruncatedOrCorruptData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stream, expected := encodeGatewayStream(rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 50), 1, 4).Draw(t, "chunks"))
		var actual bytes.Buffer
		if err := copySnapshot(&actual, bytes.NewReader(stream)); err != nil || !bytes.Equal(actual.Bytes(), expected) {
			t.Fatalf("copied %x, expected %x: %v", actual.Bytes(), expected, err)
		}
		if _, err := VerifySnapshot(&actual, int64(len(expected))); err != nil {
			t.Fatal(err)
		}

		truncated := stream[:rapid.IntRange(0, len(stream)-2).Draw(t, "truncatedLength")]
		if copySnapshot(&actual, bytes.NewReader(truncated)) == nil {
			t.Fatalf("accepted the stream %s", truncated)
		}
		offset := rapid.IntRange(0, len(expected)-1).Draw(t, "corruptOffset")
		expected[offset]++
		for _, invalid := range [][]byte{expected, expected[:offset]} {
			if _, err := VerifySnapshot(bytes.NewReader(invalid), int64(len(invalid))); err == nil {
				t.Fatalf("accepted the file %x", invalid)
			}
		}
	})
}

func TestErrorIncludesServerMessage(t *testing.T) {
	for body, expected := range map[string]string{
		`{"code":14,"message":"etcdserver: unhealthy cluster"}`: "etcdserver: unhealthy cluster",
		"<html>": "503 Service Unavailable",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, body, http.StatusServiceUnavailable)
		}))
		err := Client{URL: server.URL, HTTP: server.Client()}.RemoveMember(t.Context(), 1)
		if server.Close(); err == nil || !strings.HasSuffix(err.Error(), expected) {
			t.Errorf("response %s: got %v, expected %q", body, err, expected)
		}
	}
}
