//go:build linux

package main

import (
	"context"
	"log"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// proxyHost is what the nodes advertise. They listen on 127.0.0.1, and the proxy has the same ports here.
const proxyHost = "127.0.0.2"

// A direction of a connection holds at most packetsInFlight reads of packetBytes. Then its sender waits.
const packetBytes, packetsInFlight = 64 << 10, 1024

// A proxy delays all that the nodes send each other. It goes on reading while earlier bytes wait, so a link
// is long but not narrow, and each byte takes the same time. The chaos test's slow links have neither property.
type proxy struct {
	oneWay time.Duration
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

func newProxy(roundTrip time.Duration) *proxy {
	p := &proxy{oneWay: roundTrip / 2}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// listen serves a broker's ports, for each node.
func (p *proxy) listen(b broker) error {
	for _, first := range b.peerPorts {
		for node := range nodes {
			port := first + *portOffset + node
			listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(addressOf(proxyHost, port)))
			if err != nil {
				return err
			}
			p.closeAtEnd(listener.Close)
			p.tasks.Go(func() { p.accept(listener, addressOf("127.0.0.1", port)) })
		}
	}
	if b.gossipPort == 0 {
		return nil
	}
	sockets := map[uint16]*net.UDPConn{}
	for node := range nodes {
		address := addressOf(proxyHost, b.gossipPort+*portOffset+node)
		socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(address))
		if err != nil {
			return err
		}
		p.closeAtEnd(socket.Close)
		sockets[address.Port()] = socket
	}
	for port := range sockets {
		p.tasks.Go(func() { p.forwardDatagrams(sockets, port) })
	}
	return nil
}

func addressOf(host string, port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(host), uint16(port))
}

func (p *proxy) closeAtEnd(closer func() error) {
	p.tasks.Go(func() {
		<-p.ctx.Done()
		_ = closer()
	})
}

func (p *proxy) close() {
	p.cancel()
	p.tasks.Wait()
}

// forwardDatagrams sends each on from the sender's advertised address, so that the answer comes back this way.
func (p *proxy) forwardDatagrams(sockets map[uint16]*net.UDPConn, port uint16) {
	buffer := make([]byte, packetBytes)
	for {
		size, source, err := sockets[port].ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		if from := sockets[source.Port()]; from != nil {
			datagram := slices.Clone(buffer[:size])
			time.AfterFunc(p.oneWay, func() { _, _ = from.WriteToUDPAddrPort(datagram, addressOf("127.0.0.1", int(port))) })
		}
	}
}

func (p *proxy) accept(listener *net.TCPListener, target netip.AddrPort) {
	for {
		caller, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		p.tasks.Go(func() { p.connect(caller, target) })
	}
}

func (p *proxy) connect(caller *net.TCPConn, target netip.AddrPort) {
	defer caller.Close()
	callee, err := net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(target))
	if err != nil {
		return // the node is not up yet
	}
	defer callee.Close()
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	for _, ends := range [][2]net.Conn{{caller, callee}, {callee, caller}} {
		packets := make(chan packet, packetsInFlight)
		p.tasks.Go(func() { p.read(ctx, ends[0], packets) })
		p.tasks.Go(func() { defer cancel(); p.write(ends[1], packets) })
	}
	<-ctx.Done()
}

type packet struct {
	buffer *[packetBytes]byte
	size   int
	due    time.Time
}

var packetBuffers = sync.Pool{New: func() any { return new([packetBytes]byte) }}

func (p *proxy) read(ctx context.Context, source net.Conn, packets chan<- packet) {
	defer close(packets)
	for {
		buffer := packetBuffers.Get().(*[packetBytes]byte)
		size, err := source.Read(buffer[:])
		if err != nil {
			return
		}
		select {
		case packets <- packet{buffer, size, time.Now().Add(p.oneWay)}:
		case <-ctx.Done():
			return
		}
	}
}

func (p *proxy) write(sink net.Conn, packets <-chan packet) {
	timer, err := newPreciseTimer()
	if err != nil {
		log.Printf("the proxy drops a connection: %v", err)
		return
	}
	defer timer.file.Close()
	for packet := range packets {
		if err := timer.sleepUntil(packet.due); err != nil {
			log.Printf("the proxy drops a connection: %v", err)
			return
		}
		if _, err := sink.Write(packet.buffer[:packet.size]); err != nil {
			return
		}
		packetBuffers.Put(packet.buffer)
	}
}

// A preciseTimer is a timerfd. An idle Go program rounds time.Sleep up to a millisecond, which would double a short delay.
type preciseTimer struct {
	fd   int
	file *os.File
}

func newPreciseTimer() (preciseTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return preciseTimer{}, os.NewSyscallError("timerfd_create", err)
	}
	return preciseTimer{fd, os.NewFile(uintptr(fd), "timer")}, nil
}

func (t preciseTimer) sleepUntil(due time.Time) error {
	wait := time.Until(due)
	if wait <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}
