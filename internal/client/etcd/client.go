// Package etcd is a small client of etcd's JSON gateway. A gRPC client would slow every start of
// both commands.
package etcd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
)

// Client sends requests to one member. It never retries, and has no timeout other than that of the context.
type Client struct {
	// URL is the member's client URL.
	URL  string
	HTTP *http.Client
}

// FormatURL returns the HTTPS URL of a port on a member.
func FormatURL(addr netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(addr, port).String()
}

// Status is the status that a member reports.
type Status struct {
	Header struct {
		MemberID ID    `json:"member_id"`
		Revision int64 `json:"revision,string"`
	} `json:"header"`
	Version   string   `json:"version"`
	DBSize    int64    `json:"dbSize,string"`
	Leader    ID       `json:"leader"`
	IsLearner bool     `json:"isLearner"`
	Errors    []string `json:"errors"`
	// DBSizeInUse excludes the free pages of DBSize.
	DBSizeInUse int64 `json:"dbSizeInUse,string"`
	// DBSizeQuota is 0 before etcd 3.6, and negative if the quota is disabled.
	DBSizeQuota int64 `json:"dbSizeQuota,string"`
}

// GetStatus queries the member's status. It needs no quorum, but a member responds only if it has been part of one since it
// started.
func (c Client) GetStatus(ctx context.Context) (Status, error) {
	return Call[Status](ctx, c, "maintenance/status", struct{}{})
}

// Call posts a request to a method of the gateway, such as "kv/put", and decodes the response.
func Call[Response any](ctx context.Context, c Client, method string, request any) (Response, error) {
	var response Response
	body, err := c.post(ctx, method, request)
	if err == nil {
		defer body.Close()
		err = json.NewDecoder(body).Decode(&response)
	}
	if err != nil {
		return response, fmt.Errorf("%s at %s: %w", method, c.URL, err)
	}
	return response, nil
}

// serverError is an error response from etcd.
type serverError struct {
	Message string `json:"message"`
}

func (r *serverError) Error() string { return r.Message }

func (c Client) post(ctx context.Context, method string, request any) (io.ReadCloser, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/v3/"+method, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	var r serverError
	_ = json.NewDecoder(resp.Body).Decode(&r) // The HTTP status is the fallback if the body is not JSON.
	return nil, &serverError{cmp.Or(r.Message, resp.Status)}
}
