package amqp

import (
	"net"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
)

func TestAClientIsHeldToTheOffer(t *testing.T) {
	n := *single(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := NewServer(n.Service, "", Offer{Mechanisms: []string{"PLAIN"}, Heartbeat: -1, ChannelMax: 5, FrameMax: 8192}, nil)
	go func() { _ = server.Serve(listener) }() // until the node stops
	n.addr = listener.Addr().String()

	c := n.greeted(t)
	c.send(0, &wire.ConnectionStartOk{Mechanism: "AMQPLAIN"})
	c.expectConnectionClose(reply.AccessRefused, "AMQPLAIN is turned off")

	if got := call[*wire.ConnectionTune](n.greeted(t), 0, plain("guest", "guest")); *got != (wire.ConnectionTune{ChannelMax: 5, FrameMax: 8192}) {
		t.Errorf("the offer is %+v", got)
	}
	n.tuned(t, wire.ConnectionTuneOk{ChannelMax: 6, FrameMax: 8192}).expectConnectionClose(reply.NotAllowed, "channel_max = 6")
	n.tuned(t, wire.ConnectionTuneOk{FrameMax: 8193}).expectConnectionClose(reply.NotAllowed, "frame_max = 8193")
}
