package rabbitconf

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

// A protocol is one that RabbitMQ serves by two plugins: rabbitmq_NAME, and rabbitmq_web_NAME, which enables the first.
type protocol struct {
	name                         string
	port, webPort, webSecurePort int64
	// settings takes the keys that are not about listeners.
	settings func(*translation)
}

func mqttListeners(t *translation) { t.protocol(protocol{"mqtt", 1883, 15675, 15676, mqttSettings}) }
func stompListeners(t *translation) {
	t.protocol(protocol{"stomp", 61613, 15674, 15673, stompSettings})
}

// protocol opens what RabbitMQ would. Without a list of plugins, which RabbitMQ's image may have held, it
// opens the listeners that keys name. The keys of a protocol that stays off cannot stop the start.
func (t *translation) protocol(p protocol) {
	web := t.plugin("rabbitmq_web_" + p.name)
	if plugin := cmp.Or(t.plugin("rabbitmq_"+p.name), web); plugin != nil || t.plugins == nil {
		t.protocolListeners(p, plugin)
	} else {
		t.ignoreAll(p.name+".listeners.*", "rabbitmq_%s is not among the enabled plugins", p.name)
	}
	if web != nil || t.plugins == nil {
		t.webListeners(p, web)
	}
	if t.listens(p.name+"-addr", p.name+"s-addr", "web-"+p.name+"-addr", "web-"+p.name+"s-addr") {
		p.settings(t)
	} else {
		t.ignoreAll(p.name+".*", "the node has no listener for %s", strings.ToUpper(p.name))
	}
	if web == nil && t.plugins != nil || !t.listens("web-"+p.name+"-addr", "web-"+p.name+"s-addr") {
		t.ignoreAll("web_"+p.name+".*", "it needs rabbitmq_web_%s among the enabled plugins, and a listener", p.name)
	}
}

// plugin returns nil unless the plugin is enabled.
func (t *translation) plugin(name string) *entry {
	if source, enabled := t.plugins[name]; enabled {
		return &entry{Source: source}
	}
	return nil
}

// ignoreAll takes the keys that match and that no section has taken.
func (t *translation) ignoreAll(pattern, reason string, args ...any) {
	for _, e := range t.matching(pattern) {
		if !e.taken {
			e.taken = true
			t.ignore(e, reason, args...)
		}
	}
}

// listens reports whether any of the flags for addresses may have one.
func (t *translation) listens(flags ...string) bool {
	return t.owns(flags...) || slices.ContainsFunc(flags, func(flag string) bool {
		s := t.setting(flag)
		return s != nil && s.Value != none
	})
}

func (t *translation) protocolListeners(p protocol, plugin *entry) {
	if plain, addresses := t.listeners(p.name + ".listeners.tcp"); plain != nil {
		t.set(plain, p.name+"-addr", addresses)
	} else if plugin != nil {
		t.imply(plugin, p.name+"-addr", ":"+format(p.port))
	}
	if secure, addresses := t.listeners(p.name + ".listeners.ssl"); secure != nil {
		t.set(secure, p.name+"s-addr", addresses)
		if addresses != none && !t.hasNodeCertificate() {
			t.refuse(secure, "it needs ssl_options.certfile and ssl_options.keyfile")
		}
	}
}

func (t *translation) webListeners(p protocol, plugin *entry) {
	keys, flag := "web_"+p.name, "web-"+p.name
	plain, address := t.portOrListener(keys+".tcp", p.webPort)
	if older := t.take(keys + ".port"); older != nil && plain == nil {
		plain, address = older, t.addressOf(nil, older, p.webPort)
	} else if older != nil {
		t.ignore(older, "%s wins", plain.Key)
	}
	if plain != nil {
		t.set(plain, flag+"-addr", address)
	} else if plugin != nil {
		t.imply(plugin, flag+"-addr", address)
	}
	secure, secureAddress := t.portOrListener(keys+".ssl", p.webSecurePort)
	if secure != nil && secureAddress == none {
		t.ignoreAll(keys+".ssl.*", "%s = none wins", secure.Key)
	} else if secure != nil {
		t.securePort(secure, secureAddress, keys+".ssl", flag+"s")
	}
	if t.listens(flag+"-addr", flag+"s-addr") {
		t.webOrigins(keys+".allow_origins", cmp.Or(plain, secure, plugin))
	}
}

// webOrigins adds a protocol's origins to the one list that Warren has. listener is what has opened its port, or nil.
func (t *translation) webOrigins(key string, listener *entry) {
	const flag = "websocket-origins"
	t.oneOf(t.take(key), none) // RabbitMQ's word for no list
	list := t.takeList(key)
	var origins []string
	for _, e := range list {
		origins = appendNew(origins, t.text(e))
	}
	switch other := t.setting(flag); {
	case len(list) == 0 && listener != nil && !t.owns(flag):
		t.warn(listener, "unlike RabbitMQ, Warren refuses web pages from other hosts: list their origins in WARREN_WEBSOCKET_ORIGINS")
	case len(list) == 0:
	case other == nil:
		t.set(list[0], flag, listValue(origins))
	case other.Value != listValue(origins):
		other.Value += "," + listValue(origins)
		t.warn(list[0], "Warren has one list of origins, so the pages of MQTT and those of STOMP may use both")
	}
}

func mqttSettings(t *translation) {
	t.setText(t.take("mqtt.vhost"), "mqtt-vhost")
	t.setText(t.take("mqtt.exchange"), "mqtt-exchange")
	t.setText(t.take("web_mqtt.ws_path"), "web-mqtt-path")
	t.passSwitch("mqtt.ssl_cert_login", "mqtt-certificate-login")
	switch e := t.take("mqtt.allow_anonymous"); {
	case e == nil:
	case !t.isTrue(e):
		t.set(e, "mqtt-refuse-anonymous", "true")
	case !t.isSet("anonymous-user"):
		t.warn(e, "a client without credentials is refused until anonymous_login_user names a user")
	}
	t.passInteger("mqtt.prefetch", "mqtt-prefetch", 1, math.MaxUint16)
	if e := t.take("mqtt.topic_alias_maximum"); e != nil { // to the flag 0 is the default, and -1 none
		t.set(e, "mqtt-topic-alias-max", format(cmp.Or(t.integer(e, 0, math.MaxUint16), -1)))
	}
	t.passInteger("mqtt.max_packet_size_authenticated", "mqtt-max-packet-size", 1, 1<<28-1)
	if e := t.take("mqtt.durable_queue_type"); e != nil {
		t.set(e, "mqtt-durable-queue-type", t.oneOf(e, "classic", "quorum"))
	}
	if e := t.take("mqtt.max_session_expiry_interval_seconds"); e != nil {
		limit := none
		if e.value != "infinity" { // to the flag 0 is no limit, so the shortest is a second
			limit = (time.Duration(max(t.integer(e, 0, math.MaxUint32), 1)) * time.Second).String()
		}
		t.set(e, "mqtt-max-session-expiry", limit)
	}
}

func stompSettings(t *translation) {
	t.setText(t.take("stomp.default_vhost"), "stomp-vhost")
	t.setText(t.take("stomp.default_topic_exchange"), "stomp-topic-exchange")
	t.anonymousLogin("stomp.default_user", "stomp.default_pass", "stomp-anonymous")
	// RabbitMQ's STOMP has a user of its own, by default guest, and never takes that of the other protocols.
	if other := t.setting("anonymous-user"); other != nil && other.Value != guest && t.setting("stomp-anonymous-user") == nil {
		t.imply(&entry{Source: other.Source}, "stomp-anonymous-user", none)
	}
	t.setText(t.take("web_stomp.ws_path"), "web-stomp-path")
	t.passSwitch("stomp.ssl_cert_login", "stomp-certificate-login")
	t.passInteger("stomp.max_frame_size", "stomp-max-frame-size", 1, math.MaxInt32)
	if e := t.take("stomp.default_nack_requeue"); e != nil && !t.isTrue(e) {
		t.set(e, "stomp-nack-discards", "true")
	}
	if e := t.take("web_stomp.ws_frame"); t.oneOf(e, "text", "binary") == "binary" {
		t.set(e, "web-stomp-binary", "true")
	}
}

// passInteger is pass for a whole number.
func (t *translation) passInteger(key, flag string, lowest, highest int64) {
	if e := t.take(key); e != nil {
		t.set(e, flag, format(t.integer(e, lowest, highest)))
	}
}
