//go:build linux

// Package cloudmeta queries a machine's platform for the machine's identity and user data.
package cloudmeta

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
)

// MetadataURL is the address of the metadata service on every supported cloud.
const MetadataURL = "http://169.254.169.254"

const maxResponseSize = 1 << 20

// The service is link-local, so the client uses no proxy.
var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}

// Machine is the machine that this process runs on.
type Machine struct {
	Root     host.Root
	Platform cluster.Platform
	// MetadataURL is the URL of the metadata service.
	MetadataURL string
}

// session sends a series of requests. After the first failure it sends no more, and returns "" for each.
type session struct {
	Machine
	ctx    context.Context
	header http.Header
	err    error
}

func (m Machine) newSession(ctx context.Context) *session {
	return &session{Machine: m, ctx: ctx, header: http.Header{}}
}

func (s *session) get(path string) string { return s.do(http.MethodGet, s.MetadataURL+path, "") }

func (s *session) do(method, url, body string) (responseBody string) {
	if s.err == nil {
		responseBody, s.err = s.sendRequest(method, url, body)
	}
	return responseBody
}

func (s *session) sendRequest(method, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(s.ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = s.header
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	responseBody, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize))
	return strings.TrimSpace(string(responseBody)), err
}

// readSMBIOSField returns a field of the machine's SMBIOS tables, or "" if the field is missing.
func (s *session) readSMBIOSField(field string) (value string) {
	if s.err == nil {
		value, s.err = s.Root.Read(path.Join("/sys/class/dmi/id", field))
	}
	return value
}
