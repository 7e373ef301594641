package vnet

import (
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
)

func (n *Network) serveDNS(ip netip.Addr) error {
	localAddress := toFullAddress(netip.AddrPortFrom(ip, 53))
	conn, err := gonet.DialUDP(n.stack, &localAddress, nil, getNetworkProtocol(ip))
	if err != nil {
		return err
	}
	n.closeOnShutdown(conn)
	go func() {
		query := make([]byte, mtu)
		for {
			size, client, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if response := n.resolveQuery(query[:size]); response != nil {
				_, _ = conn.WriteTo(response, client) // The client retries.
			}
		}
	}()
	return nil
}

// resolveQuery returns the response to query, or nil if query is not a valid DNS query.
func (n *Network) resolveQuery(query []byte) []byte {
	var m dnsmessage.Message
	if m.Unpack(query) != nil || m.Response || len(m.Questions) != 1 {
		return nil
	}
	q := m.Questions[0]
	m.Response, m.Authoritative, m.RecursionAvailable, m.Answers = true, true, true, nil
	ips, exists := n.config.Names[strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))]
	if !exists {
		m.RCode = dnsmessage.RCodeNameError
	}
	for _, ip := range ips {
		record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 60}}
		switch {
		case q.Type == dnsmessage.TypeA && ip.Is4():
			record.Body = &dnsmessage.AResource{A: ip.As4()}
		case q.Type == dnsmessage.TypeAAAA && ip.Is6():
			record.Body = &dnsmessage.AAAAResource{AAAA: ip.As16()}
		default:
			continue
		}
		m.Answers = append(m.Answers, record)
	}
	response, _ := m.Pack()
	return response
}
