package netboot

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func sendRequest(s *Server, from, method, path, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.RemoteAddr = from + ":1234"
	s.newHandler().ServeHTTP(w, r)
	return w
}

func TestConfigIsServedOnlyToDeclaredAddressUntilInstalled(t *testing.T) {
	const node, other = "192.0.2.11", "192.0.2.99"
	s := newServer(t)
	expectResponse := func(from, method, file, body string, code int, text string) {
		t.Helper()
		if w := sendRequest(s, from, method, "/"+nodeMAC+"/"+file, body); w.Code != code || !strings.Contains(w.Body.String(), text) {
			t.Errorf("%s %s from %s: got %d %q, expected %d %q", method, file, from, w.Code, w.Body, code, text)
		}
	}
	expectResponse(other, "GET", "node.img", "", 200, "/config.ign?")
	expectResponse(other, "GET", "config.ign", "", 403, "declared address")
	expectResponse(other, "POST", "report", "installed", 403, "declared address")
	expectResponse(node, "POST", "report", "failed: not installed", 200, "")
	expectResponse(node, "GET", "config.ign", "", 200, secret)
	expectResponse(node, "POST", "report", "installed\n", 200, "")

	s = &Server{Nodes: s.Nodes, State: s.State, Log: s.Log, sockets: s.sockets}
	expectResponse(node, "GET", "config.ign", "", 403, "--rearm cp1")
	expectResponse(other, "GET", "boot.ipxe", "", 200, "exit 1")

	for _, status := range []Status{Armed, Reinstall} {
		setStatus(t, s.State, cp1, status)
		expectResponse(node, "GET", "config.ign", "", 200, secret)
		expectResponse(other, "GET", "node.img", "", 200, `"status":"`+string(status)+`"`)
	}
	for _, corruptState := range []string{"", "{}", `{"version":1}`, `{"version":2,"nodes":{}}`, `{"version":1,"nodes":{"cp1":"x"}}`,
		`{"version":1,"nodes":{},"macs":{"52:54:00:00:00:11":{"status":"reinstall"}}}`} {
		testutil.NoError(t, os.WriteFile(string(s.State), []byte(corruptState), 0o600))
		expectResponse(node, "GET", "config.ign", "", 500, "")
	}
}

func TestUnlistedMachinesAreServedOnlyWithUnlistedRole(t *testing.T) {
	s := newServer(t)
	for _, expected := range []int{404, 200} {
		for _, file := range []string{"boot.ipxe", "kernel", "config.ign"} {
			if w := sendRequest(s, "192.0.2.99", "GET", "/"+unknownMAC+"/"+file, ""); w.Code != expected {
				t.Errorf("%s: got %d, expected %d", file, w.Code, expected)
			}
		}
		s.Unlisted = newFakeMachine("")
	}
}

func TestDownloadCompletesDespiteStalledAndMalformedClients(t *testing.T) {
	data := make([]byte, 2*chunkSize+7)
	testutil.Must(rand.NewChaCha8([32]byte{}).Read(data))
	f := testutil.Must(os.Create(filepath.Join(t.TempDir(), "base")))
	defer f.Close()
	testutil.Must(f.Write(data))
	large := extent.FromSection(f, 3, int64(len(data))-3)
	content := extent.Concat(extent.FromBytes([]byte("head")).Padded(512), large, extent.FromSection(f, 0, 9), large).Padded(4096)
	s := newServer(t)
	s.Unlisted = &Machine{Files: func(Installer) (map[string]extent.Map, error) { return map[string]extent.Map{"os.img": content}, nil }}
	startServer(t, s, s.sockets)

	path := "/" + unknownMAC + "/os.img"
	for _, sent := range []string{"", "GET /", "\x16\x03\x01\r\n\r\n", "GET " + path + " HTTP/1.0\r\n\r\n"} {
		conn := testutil.Must(net.Dial("tcp", s.sockets.http.Addr().String()))
		defer conn.Close()
		testutil.Must(io.WriteString(conn, sent))
	}
	response, err := http.Get("http://" + s.sockets.http.Addr().String() + path)
	testutil.NoError(t, err)
	defer response.Body.Close()
	if actual, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(actual, testutil.Must(content.ReadAll())) {
		t.Errorf("got %d of %d bytes, or different content: %v", len(actual), content.Size, err)
	}
}

func FuzzHTTP(f *testing.F) {
	s := newServer(f)
	for _, path := range []string{"config.ign", "../" + StateFile, "%2e%2e%2fconfig.ign", "kernel/../config.ign", "//etc/passwd", "kernel"} {
		f.Add("GET /" + nodeMAC + "/" + path + " HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.11\r\n\r\n")
	}
	f.Add("POST /" + nodeMAC + "/report HTTP/1.0\r\nContent-Length: 9\r\n\r\ninstalled")
	handler := s.newHandler()
	f.Fuzz(func(t *testing.T, text string) {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		r.RemoteAddr = "192.0.2.99:1234"
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		if w.Code >= 500 || w.Code == 200 && w.Body.String() == secret || testutil.Must(s.State.GetEntry(cp1)).Status != Armed {
			t.Errorf("an unauthorized client got %d %q, or changed the state", w.Code, w.Body)
		}
	})
}
