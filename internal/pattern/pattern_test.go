package pattern

import "testing"

func TestPCRESyntax(t *testing.T) {
	for _, c := range []struct{ source, matched, missed string }{
		{`^(?!amq\.).*`, "amqp", "amq.gen-1"},
		{`(?<!\.dlq)$`, "orders", "orders.dlq"},
		{`(?i)order`, "eu.ORDERS", "mail"},
		{`^(?P<n>[[:alpha:]]+)\_\-\d+$`, "a_-1", "a_-١"},
		{`^(a|b)\.\1$`, "a.a", "a.b"},
		{`^订.$`, "订单", "订单s"},
		{`^\Qa.b\E$`, "a.b", "a-b"},
	} {
		for text, want := range map[string]bool{c.matched: true, c.missed: false} {
			if got, err := New(c.source).Match(text); got != want || err != nil {
				t.Errorf("%s on %q: %v, %v", c.source, text, got, err)
			}
		}
	}
}
