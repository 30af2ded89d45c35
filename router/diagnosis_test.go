package router_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
)

func TestStraysKeepWhatRoutingRead(t *testing.T) {
	n := newNode(t)
	n.exchange("shop", "topic")
	n.link("shop", "amq.headers", "by-header")
	note := func(key string, headers field.Table) {
		m, p := publication("shop", key, headers)
		n.View().NoteUnroutable("/", m, p, false, incident.Client{User: "app"}, time.Unix(1, 0))
	}
	samples := func() string {
		x, _ := n.View().Exchange("/", "shop")
		var lines []string
		for _, s := range x.UnroutableSamples() {
			headers, _ := field.Parse(s.Headers)
			lines = append(lines, fmt.Sprint(string(s.Key), " ", headers, " ", s.HeadersOmitted, " ", s.Count))
		}
		return strings.Join(lines, "; ")
	}
	note("a", table("token", "secret"))
	note("b", table("token", "secret", "CC", field.Array(field.String("c"))))
	note("by-header", table("region", "eu"))
	note("by-header", table("region", strings.Repeat("x", 3000)))
	note("a", table("token", "another"))
	equal(t, "samples", samples(), "a {} false 2; by-header {} true 1; by-header {region: eu} false 1; b {CC: [c]} false 1")

	for i := range 1000 {
		note(fmt.Sprint(i), nil)
	}
	equal(t, "after a flood", strings.Count(samples(), ";") == 9 && strings.HasPrefix(samples(), "999 {} false 1; 998 "), true)
}

func TestAConflictHasEveryDifference(t *testing.T) {
	n := newNode(t)
	n.log.overtake = func() { n.queue("q", "x-message-ttl", 1, "x-max-length", 5, "owner", "billing") }
	for _, when := range []string{"committed", "in the dry run"} {
		_, err := n.declare(router.QueueDeclaration{Name: "q", Arguments: table("x-message-ttl", 2, "x-expires", 3, "owner", "shop")}, client)
		conflict, ok := errors.AsType[*incident.Conflict](err)
		if !ok {
			t.Fatalf("%s: got %v", when, err)
		}
		var lines []string
		for _, d := range conflict.Differences {
			lines = append(lines, fmt.Sprint(d.Name, d.Received, d.Current, d.Ignored))
		}
		equal(t, when, strings.Join(lines, "; "), "durable&{false bool} &{true bool} false; x-message-ttl&{2 long} &{1 long} false; "+
			"x-expires&{3 long} <nil> false; x-max-length<nil> &{5 long} false; owner&{shop longstr} &{billing longstr} true")
	}
}

func TestAGraphFollowsMessagesAndNeverTurnsRound(t *testing.T) {
	n := newNode(t)
	n.exchange("shop", "topic", "alternate-exchange", "gone")
	n.queue("dead")
	n.queue("orders", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
	for _, key := range []string{"a", "b"} {
		n.must(n.Bind(t.Context(), binding("shop", "orders", key), client))
	}
	n.bind("shop", "audit", "#")
	draw := func(focus *router.GraphNode, limit int) string {
		graph := n.View().Graph("/", focus, limit)
		text := fmt.Sprint(len(graph.Places), graph.Truncated)
		for _, e := range graph.Edges {
			text += fmt.Sprintf("; %s>%s %s %v", e.From.Name, e.To.Name, e.Kind, e.Keys)
		}
		return text
	}
	orders := &router.GraphNode{Name: "orders", IsQueue: true}
	equal(t, "focused", draw(orders, 10), "4 false; shop>orders binding [a b]; orders> dead_letter [dead]; >dead binding [dead]")
	equal(t, "bounded", draw(orders, 3), "3 true; shop>orders binding [a b]; orders> dead_letter [dead]")
	equal(t, "whole", draw(nil, 10),
		"6 false; shop>audit binding [#]; shop>orders binding [a b]; shop>gone alternate []; orders> dead_letter [dead]; >dead binding [dead]")
}

func TestAGraphDrawsUnboundQueuesFromTheDefaultExchange(t *testing.T) {
	n := newNode(t)
	n.queue("dead")
	n.queue("jobs", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
	n.queue("replies")
	draw := func(focus *router.GraphNode) (text string) {
		for _, e := range n.View().Graph("/", focus, 10).Edges {
			text += e.From.Name + ">" + e.To.Name + " "
		}
		return text
	}
	equal(t, "whole", draw(nil), "jobs> >dead >jobs >replies ")
	equal(t, "the default exchange", draw(&router.GraphNode{}), "jobs> >dead >jobs >replies ")
	equal(t, "no dead letter of jobs reaches replies", draw(&router.GraphNode{Name: "jobs", IsQueue: true}), "jobs> >dead >jobs ")
	equal(t, "nor does jobs lead to it", draw(&router.GraphNode{Name: "replies", IsQueue: true}), ">replies ")
}
