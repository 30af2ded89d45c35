package router_test

import (
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func TestADeliveryLimitInTextIsNoLimit(t *testing.T) {
	n := newNode(t)
	q := n.queue("q", "x-queue-type", "quorum", "x-delivery-limit", "5")
	equal(t, "the limit", q.Settings.DeliveryLimit, router.Unlimited)

	n.policy("p", "", "delivery-limit", 7)
	equal(t, "the limit under a policy", n.find("q").Settings.DeliveryLimit, 7)

	equal(t, "a policy's text is refused", fault.Is(n.tryPolicy(router.Policy{Name: "p"}, "delivery-limit", "5"), fault.PreconditionFailed), true)
	equal(t, "a float is refused", fault.Is(n.tryQueue("f", "x-delivery-limit", field.Float(5)), fault.PreconditionFailed), true)
}
