package harness

// Listeners are a node's host:port for each protocol that has ports of its own.
type Listeners struct {
	MQTTAddr, STOMPAddr, WebMQTTAddr, WebSTOMPAddr string
}

// WebMQTTURL is where a client speaks MQTT over WebSocket.
func (l Listeners) WebMQTTURL() string { return "ws://" + l.WebMQTTAddr + "/ws" }

// WebSTOMPURL is where a client speaks STOMP over WebSocket.
func (l Listeners) WebSTOMPURL() string { return "ws://" + l.WebSTOMPAddr + "/ws" }

var suiteListeners []Listeners

// UseListeners gives the listeners of the nodes that Run is given, in the same order. Call it before Run.
func UseListeners(nodes []Listeners) { suiteListeners = nodes }

// Listeners returns those of one of the nodes that Run was given. It skips the test when they are not known.
func (e *Env) Listeners(node int) Listeners {
	e.Helper()
	if len(suiteListeners) == 0 {
		e.Skip("needs the addresses for MQTT and STOMP")
	}
	return suiteListeners[node%len(suiteListeners)]
}
