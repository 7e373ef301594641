package etcd

import (
	"context"
	"net/netip"
	"strconv"
	"strings"
)

// ID identifies a member. It is printed in hexadecimal, as in etcd's logs, and serialized as a decimal string.
type ID uint64

func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return strconv.AppendUint(nil, uint64(id), 10), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 64)
	*id = ID(n)
	return err
}

// Member is an entry of the member list.
type Member struct {
	ID ID `json:"ID"`
	// Name is empty from when a member is added until it first starts.
	Name      string   `json:"name"`
	PeerURLs  []string `json:"peerURLs"`
	IsLearner bool     `json:"isLearner"`
}

type memberRequest struct {
	ID           ID       `json:"ID,omitzero"`
	PeerURLs     []string `json:"peerURLs,omitzero"`
	IsLearner    bool     `json:"isLearner,omitzero"`
	Linearizable bool     `json:"linearizable,omitzero"`
}

type memberResponse struct {
	Member  Member   `json:"member"`
	Members []Member `json:"members"`
}

// ListMembers returns the current member list. A response proves that the member is part of a quorum.
func (c Client) ListMembers(ctx context.Context) ([]Member, error) {
	response, err := Call[memberResponse](ctx, c, "cluster/member/list", memberRequest{Linearizable: true})
	return response.Members, err
}

// AddLearner adds a non-voting member.
func (c Client) AddLearner(ctx context.Context, peerURL string) (ID, error) {
	response, err := Call[memberResponse](ctx, c, "cluster/member/add", memberRequest{PeerURLs: []string{peerURL}, IsLearner: true})
	return response.Member.ID, err
}

// PromoteLearner converts a learner to a voting member. etcd rejects the request until the learner has caught up.
func (c Client) PromoteLearner(ctx context.Context, id ID) error {
	_, err := Call[memberResponse](ctx, c, "cluster/member/promote", memberRequest{ID: id})
	return err
}

// RemoveMember removes a member permanently. etcd rejects the request if the remaining members would have no quorum.
func (c Client) RemoveMember(ctx context.Context, id ID) error {
	_, err := Call[memberResponse](ctx, c, "cluster/member/remove", memberRequest{ID: id})
	return err
}

// ParsePeerAddresses returns the IP addresses in the member's peer URLs. It skips host names, which
// only a member that was added with etcdctl can have.
func (m Member) ParsePeerAddresses() []netip.Addr {
	var addresses []netip.Addr
	for _, url := range m.PeerURLs {
		if endpoint, err := netip.ParseAddrPort(strings.TrimPrefix(url, "https://")); err == nil {
			addresses = append(addresses, endpoint.Addr())
		}
	}
	return addresses
}
