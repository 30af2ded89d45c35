package federation

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

func TestAMessageThatMovesBackAndForthKeepsItsOrigin(t *testing.T) {
	m := transfer.Message{Exchange: "orders", RoutingKey: "new"}
	for i, uri := range []string{"amqp://a", "amqp://b", "amqp://a"} {
		o := origin{uri: uri, name: "q"}
		if movedBefore := o.stampMove(&m); movedBefore != (i > 0) {
			t.Errorf("move %d: moved before: %t", i, movedBefore)
		}
		m.Exchange, m.RoutingKey = "", "q"
	}
	hops := hopsOf(&m)
	latest, _ := hops[0].Table()
	if len(hops) != 2 || integerIn(latest, "visit-count") != 2 || m.Headers["x-original-exchange"] != "orders" || m.Headers["x-original-routing-key"] != "new" {
		t.Errorf("the headers are %v", m.Headers)
	}
}

func TestHeadersNameNoUser(t *testing.T) {
	for text, want := range map[string]string{
		"amqps://ann:secret@east:5671/shop?keyfile=/k.pem&password=secret": "amqps://east:5671/shop",
		"amqp://ann@/shop": "amqp:///shop", "amqp://": "amqp://",
	} {
		uri, err := linkspec.ParseURI(text, "/")
		if got := bareURI(uri); err != nil || got != want {
			t.Errorf("%s gives %s, %v", text, got, err)
		}
	}
}

func TestABuffersNameFitsWhateverTheExchangeIsCalled(t *testing.T) {
	k := Planner{ClusterName: func() string { return "west" }}
	name := func(exchange string) string {
		x := &router.Exchange{ExchangeDeclaration: router.ExchangeDeclaration{Vhost: "shop", Name: exchange}}
		return newExchangeLink(k, router.Upstream{Parameter: &router.Parameter{Name: "east"}}, x).bufferName("/")
	}
	if got := name("events"); got != "federation: events -> west:shop:events (east)" {
		t.Errorf("the name is %q, and an upgrade would orphan every buffer", got)
	}
	long := strings.Repeat("x", 254)
	if a, b := name(long+"a"), name(long+"b"); len(a) > 253 || a == b {
		t.Errorf("the names are %q and %q", a, b)
	}
}

// FuzzPaths gives a link the headers and arguments that any client could have written.
func FuzzPaths(f *testing.F) {
	path := prepend(field.Table{{Name: "hops", Value: field.Int(2)}, {Name: "queue", Value: field.String("q")}}, []field.Value{field.Int(1)})
	f.Add(field.Table{{Name: router.ReceivedFromHeader, Value: path}, {Name: router.BoundFromArgument, Value: path}}.Append(nil))
	f.Add(field.Table{{Name: router.ReceivedFromHeader, Value: field.String("text")}}.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := field.Parse(data)
		if err != nil {
			return
		}
		var m transfer.Message
		m.Headers = amqptable.FromField(table)
		o := origin{uri: "amqp://a", cluster: "a", vhost: "/", name: "q"}
		o.stampMove(&m)
		o.stampCopy(&m, &router.HopLimit{Max: 1})
		if o.stampCopy(&m, &router.HopLimit{Max: 1 << 20, Cluster: "a", Vhost: "/"}) {
			t.Error("a message may go back to where it has come from")
		}
		link := translation{upstreamCluster: "a", maxHops: 3}
		for _, b := range link.of(slices.Values([]*router.Binding{{Arguments: table}}), firstInlet) {
			latest, _ := arrayIn(b.arguments, router.BoundFromArgument)[0].Table()
			if hops := integerIn(latest, "hops"); hops < 1 || hops > 3 {
				t.Errorf("a binding has %d hops", hops)
			}
		}
	})
}
