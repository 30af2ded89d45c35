package admin_test

import (
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestLookingAtAMessageNeverDestroysOrDelaysIt(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	for name, arguments := range map[string]string{
		"default": `{"x-queue-type":"quorum"}`,
		"two":     `{"x-delivery-limit":2}`,
		"zero":    `{"x-delivery-limit":0}`,
		"retries": `{"x-delayed-retry-type":"all","x-delayed-retry-min":3600000}`,
	} {
		queue := "/api/queues/%2F/" + name
		guest.do("PUT "+queue, `{"durable":true,"arguments":`+arguments+`}`).is(201)
		guest.do("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"`+name+`","payload":"m"}`).is(200)
		for range 11 {
			for _, mode := range []string{"ack_requeue_true", "reject_requeue_true"} {
				guest.do("POST "+queue+"/get", `{"count":1,"ackmode":"`+mode+`"}`).is(200)
			}
		}
		guest.do("POST "+queue+"/get", `{"count":1,"ackmode":"ack_requeue_false"}`).is(200).
			has("#.[payload,redelivered,properties.headers.x-delivery-count]", `[["m",true,1]]`)
	}
}
