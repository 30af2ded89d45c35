package router_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func TestAFederationUpstreamExchangeStopsLoopsAndLongWays(t *testing.T) {
	n := newNode(t)
	n.fails(n.tryExchange("inlet", router.FederationUpstreamType), fault.PreconditionFailed, "x-max-hops")
	n.exchange("inlet", router.FederationUpstreamType, "x-max-hops", 2, "x-downstream-name", "west", "x-downstream-vhost", "/", "alternate-exchange", "amq.fanout")
	n.bind("inlet", "buffer", "")
	n.bind("amq.fanout", "alternate", "")
	n.link("amq.direct", "inlet", "k")
	direct, _ := n.View().Exchange("/", "amq.direct")

	hop := func(cluster, vhost string) field.Value {
		return field.Nested(field.Table{}.With("cluster-name", field.String(cluster)).With("vhost", field.String(vhost)))
	}
	for _, c := range []struct {
		name   string
		header field.Value
		want   string
	}{
		{"no array", field.String("west"), "buffer"},
		{"another cluster", field.Array(hop("east", "/")), "buffer"},
		{"another vhost", field.Array(hop("west", "shop")), "buffer"},
		{"a loop", field.Array(hop("west", "/")), ""},
		{"two hops", field.Array(hop("east", "/"), field.Int(1)), ""},
	} {
		headers := field.Table{}.With(router.ReceivedFromHeader, c.header)
		m, p := publication("amq.direct", "k", headers)
		equal(t, c.name, n.route(m, p), c.want)
		equal(t, c.name+" meets the limit", n.View().MeetsHopLimit(direct, m, p), c.want == "")
		notes := strings.Join(n.explain("amq.direct", "k", headers).Visits[1].Notes, " ")
		equal(t, c.name+" is explained", strings.Contains(notes, "last hop"), c.want == "")
	}
}
