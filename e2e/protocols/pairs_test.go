//go:build unix

package protocols

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestEveryProtocolReachesEveryOther(t *testing.T) {
	const key = "order.paid"
	e := New(t)
	samples := map[string]message{
		"every field": {
			body: "\x00\xff\r\ngröße", persistent: true, priority: 7, expiration: time.Hour, timestamp: 1_700_000_000,
			contentType: "application/x-order", contentEncoding: "identity", messageID: "order-1", correlationID: "basket-7", replyTo: "replies",
			userID: e.Username(), appID: "till", kind: "payment", colour: "grün", origin: "shop", replyTopic: "replies.till",
		},
		"nothing":      {},
		"a large body": {body: strings.Repeat("0123456789", 30_000), persistent: true}, // more than a frame
	}
	subscriptions := make([]<-chan delivery, len(protocols))
	for i, p := range protocols {
		subscriptions[i] = p.subscribe(e, p.connect(e, nodes[1], guest(e)), key)
	}
	for _, from := range protocols {
		publisher := from.connect(e, nodes[2], guest(e))
		for sample, m := range samples {
			e.Must(publisher.publish(key, from.carries(m)))
			for i, to := range protocols {
				pair := fmt.Sprintf("%s, from %s to %s", sample, from.name, to.name)
				got, want := Receive(e, pair, subscriptions[i]), to.carries(from.carries(m))
				if got.body != want.body {
					t.Errorf("%s: the body is %.40q, of %d bytes", pair, got.body, len(got.body))
				}
				got.body, want.body = "", ""
				if got.message != want || got.key != key {
					t.Errorf("%s, with the key %q:\n got %+v\nwant %+v", pair, got.key, got.message, want)
				}
			}
		}
	}
}

func TestTheAPISaysInWhichProtocolAMessageCame(t *testing.T) {
	e := New(t)
	ch := e.Chan(0)
	queue := ch.BoundQueue("amq.topic", "parcels", nil)
	var all, traceable []string
	for _, p := range protocols {
		m := p.carries(message{body: p.name, persistent: true, correlationID: "batch"})
		e.Must(p.connect(e, nodes[1], guest(e)).publish("parcels", m))
		all = append(all, p.format)
		if m.correlationID != "" {
			traceable = append(traceable, p.format)
		}
	}
	type shown struct{ Protocol string }
	protocolsOf := func(list []shown) (names []string) {
		for _, m := range list {
			names = append(names, m.Protocol)
		}
		return names
	}
	path := "queues/" + e.Vhost + "/" + queue
	e.Equal("listed", protocolsOf(get[struct{ Messages []shown }](e, path+"/messages").Messages), all)
	e.Equal("traced", protocolsOf(get[[]shown](e, "trace/"+e.Vhost+"?correlation_id=batch")), traceable)
	e.Equal("taken", protocolsOf(ask[[]shown](e, "POST", path+"/get", `{"count":100,"ackmode":"ack_requeue_false"}`)), all)
}
