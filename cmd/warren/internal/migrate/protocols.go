package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/mqtt"
	"github.com/warrenmq/warren/router"
)

// This file says what a migration, which speaks only AMQP 0-9-1, cannot do for the clients of other protocols.

// The names of MQTT's queues begin so.
const (
	mqttSessionPrefix = "mqtt-subscription-"
	mqttWillPrefix    = "mqtt-will-"       // RabbitMQ's, for a delayed will
	mqttSharedPrefix  = "mqtt-share-"      // Warren's, for a shared subscription
	mqttRecordsPrefix = "amq.warren.mqtt." // Warren's, for a session's exchanges at QoS 2
)

// mqttFixedRecords is how many messages a queue of mqttRecordsPrefix always has. Each other one is on its way to the client.
const mqttFixedRecords = 2

// An optionalListener is one that both brokers have only if it is turned on.
type optionalListener struct {
	protocol     string // as the API reports it
	name         string
	flag, plugin string // turn it on in Warren and in RabbitMQ
}

var optionalListeners = []optionalListener{
	{"mqtt", "MQTT", "--mqtt-addr", "rabbitmq_mqtt"},
	{"mqtt/ssl", "MQTT with TLS", "--mqtts-addr", "rabbitmq_mqtt"},
	{"http/web-mqtt", "MQTT over WebSocket", "--web-mqtt-addr", "rabbitmq_web_mqtt"},
	{"https/web-mqtt", "MQTT over WebSocket with TLS", "--web-mqtts-addr", "rabbitmq_web_mqtt"},
	{"stomp", "STOMP", "--stomp-addr", "rabbitmq_stomp"},
	{"stomp/ssl", "STOMP with TLS", "--stomps-addr", "rabbitmq_stomp"},
	{"http/web-stomp", "STOMP over WebSocket", "--web-stomp-addr", "rabbitmq_web_stomp"},
	{"https/web-stomp", "STOMP over WebSocket with TLS", "--web-stomps-addr", "rabbitmq_web_stomp"},
}

func (e *endpoint) listensFor(protocol string) bool {
	return slices.ContainsFunc(e.overview.Listeners, func(l management.Listener) bool { return l.Protocol == protocol })
}

func (e *endpoint) servesMQTT() bool {
	return slices.ContainsFunc(e.overview.Listeners, func(l management.Listener) bool { return strings.Contains(l.Protocol, "mqtt") })
}

// noteListeners names each listener that only the source has. Listeners are no definitions, so a run cannot add them.
func (p *Plan) noteListeners() {
	for _, l := range optionalListeners {
		switch {
		case !p.from.listensFor(l.protocol), p.to.listensFor(l.protocol):
		case p.to.isWarren():
			p.note("the source serves %s, and Warren does not: set %s", l.name, l.flag)
		default:
			p.note("the source serves %s, and RabbitMQ does not: set up its plugin %s", l.name, l.plugin)
		}
	}
}

// noteMQTTState says what becomes of the part of MQTT's state that is not in queues and bindings.
func (p *Plan) noteMQTTState() {
	if p.from.servesMQTT() {
		p.note("MQTT's retained messages and wills stay at the source%s", p.backupAdvice())
	}
	if p.hasQueueWithPrefix(mqttSessionPrefix) {
		p.note("an MQTT session moves as its queues and their bindings, without its packet IDs: a message that was in flight may arrive twice")
		if p.from.isWarren() {
			p.note("MQTT subscriptions lose QoS 2 and the options of version 5, until their clients subscribe again")
		}
	}
	if p.hasQueueWithPrefix(mqttSharedPrefix) && !p.to.isWarren() {
		p.note("RabbitMQ has no shared MQTT subscriptions: their queues, named %s*, keep filling there, and no MQTT client reads them", mqttSharedPrefix)
	}
}

func (p *Plan) hasQueueWithPrefix(prefix string) bool {
	return slices.ContainsFunc(p.queues, func(q *queue) bool { return strings.HasPrefix(q.name, prefix) })
}

// noteConversion is unconditional, since a broker does not tell in which protocols a queue's messages came.
func (p *Plan) noteConversion() {
	if p.hasMessagesToMove() {
		p.note("a message that came in AMQP 1.0, MQTT or STOMP keeps its body, but only the properties that AMQP 0-9-1 has%s", p.backupAdvice())
	}
}

func (p *Plan) backupAdvice() string {
	if p.from.isWarren() && p.to.isWarren() {
		return " (warren backup and warren restore keep all)"
	}
	return ""
}

// isMQTTState tells the queues that mean nothing to another broker's MQTT, and stay at the source. A will that was
// moved would be dead-lettered even if its client came back in time.
func (p *Plan) isMQTTState(name string) bool {
	if p.from.isWarren() {
		return strings.HasPrefix(name, mqttRecordsPrefix)
	}
	return strings.HasPrefix(name, mqttWillPrefix)
}

// leaveMQTTState takes those out of the source's queues and definitions.
func (p *Plan) leaveMQTTState(found map[queueName]management.Object) {
	p.definitions.Drop(func(list string, o management.Object) bool { return list == "queues" && p.isMQTTState(o.Text("name")) })
	wills := 0
	for _, q := range slices.SortedFunc(maps.Keys(found), queueName.compare) {
		if !p.isMQTTState(q.name) || !slices.Contains(p.vhosts, q.vhost) {
			continue
		}
		if !p.from.isWarren() {
			wills++
		} else if inFlight := number(found[q], "messages") - mqttFixedRecords; inFlight > 0 && !p.DefinitionsOnly {
			p.conflicts = append(p.conflicts, router.Note{Object: router.Object{Kind: "queue", Vhost: q.vhost, Name: q.name}, Reason: fmt.Sprintf(
				"it holds %s of QoS 2 that its MQTT client has not acknowledged, and that cannot move: let the client connect to the source once more",
				count(inFlight, "message"))})
		}
		delete(found, q)
	}
	if wills > 0 {
		p.note("the source keeps %s, in queues named %s*, and publishes each there when it is due", count(wills, "delayed MQTT will"), mqttWillPrefix)
	}
}

// isRetainedNotice tells the empty message that stands for a retained one in a session's queue at a Warren. It is
// dropped, since the retained message does not move, and the client would take it for a real one.
func (m *message) isRetainedNotice(from *queue) bool {
	return strings.HasPrefix(from.name, mqttSessionPrefix) && m.Type == mqtt.RetainedNoticeType && len(m.Body) == 0
}
