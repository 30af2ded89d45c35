package session

import "testing"

func TestOpeningsAreToldApart(t *testing.T) {
	for first, want := range map[string]string{
		"\x16\x03\x01\x02\x00\x01":     "speaks TLS",
		"AMQP\x00\x00\x09\x01":         "speaks AMQP 0-9-1",
		"AMQP\x03\x01\x00\x00":         "speaks AMQP 1.0",
		"GET /ws HTTP/1.1\r\n":         "speaks HTTP or WebSocket",
		"CONNECT\r\nlogin:me":          "speaks STOMP",
		"\x10\x10\x00\x04MQTT\x05":     "speaks MQTT",
		"\x1b[2J\n\xffsecret-password": `begins with "\x1b[2J\n\xffse"`,
	} {
		if got := describeOpening([]byte(first)); got != want {
			t.Errorf("%q %s, want %s", first, got, want)
		}
	}
}
