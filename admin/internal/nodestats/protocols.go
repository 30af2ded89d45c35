package nodestats

import (
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/session/connstats"
)

// protocolLabel is the name under which RabbitMQ counts the clients of a protocol, such as mqtt50 for "Web MQTT 5-0".
// There are few, whatever the clients send.
func protocolLabel(protocol string) string {
	switch protocol = strings.TrimPrefix(protocol, "Web "); {
	case protocol == "AMQP 1-0":
		return "amqp10"
	case protocol == "MQTT 5-0":
		return "mqtt50"
	case protocol == "MQTT 3-1-1":
		return "mqtt311"
	case strings.HasPrefix(protocol, "MQTT"):
		return "mqtt310"
	case strings.HasPrefix(protocol, "STOMP"):
		return "stomp"
	}
	return "amqp091"
}

// ClientsByProtocol adds up totals under RabbitMQ's labels. Each protocol that the node listens for
// has an entry from the start, so that a rate shows its first message.
func (s *Collector) ClientsByProtocol(totals *connstats.Totals) map[string]*connstats.Clients {
	sums := map[string]*connstats.Clients{"amqp091": {}, "amqp10": {}}
	for _, l := range s.Listeners {
		if strings.Contains(l.Protocol, "mqtt") {
			sums["mqtt310"], sums["mqtt311"], sums["mqtt50"] = new(connstats.Clients), new(connstats.Clients), new(connstats.Clients)
		} else if strings.Contains(l.Protocol, "stomp") {
			sums["stomp"] = new(connstats.Clients)
		}
	}
	for protocol, clients := range totals.Protocols {
		label := protocolLabel(protocol)
		if sums[label] == nil {
			sums[label] = new(connstats.Clients)
		}
		sums[label].Add(&clients)
	}
	return sums
}

// loginsOf always lists AMQP 0-9-1 and HTTP, and the other protocols once they have had a login.
func loginsOf(attempts map[string]auth.AttemptCounts) []Logins {
	sums := map[string]auth.AttemptCounts{"amqp091": {}, "http": {}}
	for protocol, counts := range attempts {
		label := protocolLabel(protocol)
		if protocol == "HTTP" {
			label = "http"
		} else if strings.HasPrefix(label, "mqtt") {
			label = "mqtt"
		}
		sums[label] = auth.AttemptCounts{Succeeded: sums[label].Succeeded + counts.Succeeded, Failed: sums[label].Failed + counts.Failed}
	}
	var logins []Logins
	for _, label := range slices.Sorted(maps.Keys(sums)) {
		logins = append(logins, Logins{label, sums[label]})
	}
	return logins
}
