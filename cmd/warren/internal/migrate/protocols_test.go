package migrate

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

func brokerWith(product string, protocols ...string) *endpoint {
	e := &endpoint{overview: management.Overview{ProductName: product}}
	for _, protocol := range protocols {
		e.overview.Listeners = append(e.overview.Listeners, management.Listener{Protocol: protocol})
	}
	return e
}

func TestThePlanNamesListenersThatOnlyTheSourceHas(t *testing.T) {
	rabbit, warren := brokerWith("RabbitMQ", "amqp", "mqtt", "http/web-stomp"), brokerWith(management.Product, "amqp", "mqtt", "stomp")
	for want, p := range map[string]*Plan{
		"the source serves STOMP over WebSocket, and Warren does not: set --web-stomp-addr": {from: rabbit, to: warren},
		"the source serves STOMP, and RabbitMQ does not: set up its plugin rabbitmq_stomp":  {from: warren, to: rabbit},
	} {
		p.noteListeners()
		if !slices.Equal(p.notes, []string{want}) {
			t.Errorf("got %q, want %q", p.notes, want)
		}
	}
}

func TestAMessageInAnMQTTSessionsStateIsAConflict(t *testing.T) {
	p := &Plan{from: brokerWith(management.Product), vhosts: []string{"/"}}
	found := map[queueName]management.Object{
		{"/", "amq.warren.mqtt.idle"}: {"messages": management.JSON(mqttFixedRecords)},
		{"/", "amq.warren.mqtt.busy"}: {"messages": management.JSON(mqttFixedRecords + 3)},
		{"/", "orders"}:               {},
	}
	p.leaveMQTTState(found)
	if len(p.conflicts) != 1 || p.conflicts[0].Name != "amq.warren.mqtt.busy" || !strings.Contains(p.conflicts[0].Reason, "3 messages") {
		t.Errorf("the conflicts are %q", p.conflicts)
	}
	if len(found) != 1 || found[queueName{"/", "orders"}] == nil {
		t.Errorf("the plan goes on with %v", found)
	}
}
