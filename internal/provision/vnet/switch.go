package vnet

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

const (
	maxFrameSize = 1<<16 + 1<<12
	// queueLength is large enough for a full TCP window, so that a bulk transfer to a slow guest loses nothing.
	queueLength = 8192
	vlanType    = 0x8100
	typeOffset  = 12
)

// Port is a port of the network's switch.
type Port struct {
	// Socket is the Unix socket to which QEMU's stream back end connects.
	Socket string

	leases                    []netip.Addr
	vlan                      atomic.Uint32
	queue                     chan []byte
	isPartitioned, hasCarrier atomic.Bool
}

// SetPartitioned drops all of the port's traffic while isPartitioned is true. The guest sees no change of carrier.
func (p *Port) SetPartitioned(isPartitioned bool) { p.isPartitioned.Store(isPartitioned) }

// SetVLAN makes the port tag outgoing frames with the VLAN id, and accept only frames with that tag. 0 means untagged.
func (p *Port) SetVLAN(id int) { p.vlan.Store(uint32(id)) }

// AddSocketPort adds a port for a VM, which may reconnect after each restart. DHCP assigns leases on that port, at most one per IP family.
func (n *Network) AddSocketPort(leases ...netip.Addr) (*Port, error) {
	p, number := n.addPort(leases)
	p.Socket = filepath.Join(n.config.Dir, fmt.Sprint("port", number))
	l, err := net.Listen("unix", p.Socket)
	if err != nil {
		return nil, fmt.Errorf("add a switch port: %w", err)
	}
	n.closeOnShutdown(l)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			n.relayFrames(p, &frameStream{conn, bufio.NewReaderSize(conn, maxFrameSize)})
		}
	}()
	return p, nil
}

// Attach adds a port for a device, such as a tap, that reads and writes one frame per call.
func (n *Network) Attach(device io.ReadWriteCloser, leases ...netip.Addr) *Port {
	p, _ := n.addPort(leases)
	p.hasCarrier.Store(true)
	go n.relayFrames(p, device)
	return p
}

func (n *Network) addPort(leases []netip.Addr) (*Port, int) {
	p := &Port{leases: leases, queue: make(chan []byte, queueLength)}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports = append(n.ports, p)
	return p, len(n.ports)
}

// relayFrames relays frames between a device and the switch until the device fails or the network closes.
func (n *Network) relayFrames(p *Port, device io.ReadWriteCloser) {
	defer n.closeOnShutdown(device)()
	defer device.Close()
	p.hasCarrier.Store(true)
	defer p.hasCarrier.Store(false)
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case frame := <-p.queue:
				_, _ = device.Write(frame) // Ethernet may lose a frame; a failed device ends the read loop.
			case <-done:
				return
			}
		}
	}()
	buffer := make([]byte, maxFrameSize)
	for {
		size, err := device.Read(buffer)
		if err != nil {
			return
		}
		if frame := p.receiveFrame(buffer[:size]); frame != nil {
			n.handleAutoconfiguration(p, frame)
			n.forwardFrame(p, frame)
		}
	}
}

// receiveFrame returns a copy of the frame without its VLAN tag, or nil if the port rejects it.
func (p *Port) receiveFrame(frame []byte) []byte {
	tag := p.getVLANTag()
	if p.isPartitioned.Load() || len(frame) < header.EthernetMinimumSize+len(tag) {
		return nil
	}
	const priorityBits = 0xf000
	if tag != nil && binary.BigEndian.Uint32(frame[typeOffset:])&^priorityBits != binary.BigEndian.Uint32(tag) {
		return nil
	}
	return slices.Concat(frame[:typeOffset], frame[typeOffset+len(tag):])
}

func (p *Port) sendFrame(frame []byte) {
	if p.isPartitioned.Load() || !p.hasCarrier.Load() {
		return
	}
	if tag := p.getVLANTag(); tag != nil {
		frame = slices.Concat(frame[:typeOffset], tag, frame[typeOffset:])
	}
	select {
	case p.queue <- frame:
	default:
	}
}

func (p *Port) getVLANTag() []byte {
	id := p.vlan.Load()
	if id == 0 {
		return nil
	}
	return binary.BigEndian.AppendUint32(nil, vlanType<<16|id)
}

// forwardFrame learns the port of the source MAC, and sends frame to the port of its destination MAC, or floods it if that is unknown.
func (n *Network) forwardFrame(from *Port, frame header.Ethernet) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if source := frame.SourceAddress(); header.IsValidUnicastEthernetAddress(source) {
		n.macTable[source] = from
	}
	ports := n.ports
	if to := n.macTable[frame.DestinationAddress()]; to != nil {
		ports = []*Port{to}
	}
	for _, to := range ports {
		if to != from {
			to.sendFrame(frame)
		}
	}
}

type macTable map[tcpip.LinkAddress]*Port

// frameStream is QEMU's framing of Ethernet on a socket: each frame is prefixed with its 4-byte length.
type frameStream struct {
	net.Conn
	buffered *bufio.Reader
}

func (s *frameStream) Read(frame []byte) (int, error) {
	var size uint32
	if err := binary.Read(s.buffered, binary.BigEndian, &size); err != nil {
		return 0, err
	}
	if int64(size) > int64(len(frame)) {
		return 0, io.ErrShortBuffer
	}
	return io.ReadFull(s.buffered, frame[:size])
}

func (s *frameStream) Write(frame []byte) (int, error) {
	buffers := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame}
	_, err := buffers.WriteTo(s.Conn)
	return len(frame), err
}
