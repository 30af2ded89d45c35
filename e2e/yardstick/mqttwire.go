//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"time"
)

// An mqttLink is a minimal MQTT 5 connection. Like link, it leaves the machine to the broker.
type mqttLink struct {
	net.Conn
	in *bufio.Reader
}

// The types of packet, as the upper half of the first byte.
const (
	mqttConnect, mqttConnack, mqttPublish, mqttPuback = 0x10, 0x20, 0x30, 0x40
	mqttSubscribe, mqttSuback, mqttDisconnect         = 0x80, 0x90, 0xe0
)

// An mqttLogin describes a connection.
type mqttLogin struct {
	clientID string
	// expiry is how long the session outlives the connection. With zero it is a clean session.
	expiry     time.Duration
	readBuffer int // bytes, which must hold the largest packet
}

// dialMQTT connects to a node as guest. Its keep-alive is longer than any run, so it need send no ping.
func (c *cluster) dialMQTT(node int, login mqttLogin) *mqttLink {
	const keepAliveSeconds, withPassword, cleanStart, sessionExpiry = 1800, 0xc0, 0x02, 0x11
	conn, err := net.Dial("tcp", addressOf("127.0.0.1", c.broker.mqttPort+*portOffset+node%nodes).String())
	c.must(err)
	flags, properties := byte(withPassword|cleanStart), []byte{0}
	if login.expiry > 0 {
		flags, properties = withPassword, be.AppendUint32([]byte{5, sessionExpiry}, uint32(login.expiry.Seconds()))
	}
	content := append(be.AppendUint16(append(appendMQTTString(nil, "MQTT"), 5, flags), keepAliveSeconds), properties...)
	for _, s := range []string{login.clientID, "guest", "guest"} {
		content = appendMQTTString(content, s)
	}
	l := &mqttLink{Conn: conn, in: bufio.NewReaderSize(conn, login.readBuffer)}
	connack, err := l.call(mqttConnect, content, mqttConnack)
	c.must(err)
	if reason := connack[1]; reason != 0 {
		c.must(fmt.Errorf("%s was refused with the reason code %#x", login.clientID, reason))
	}
	return l
}

func (l *mqttLink) subscribe(filter string, qos byte) error {
	suback, err := l.call(mqttSubscribe|2, append(appendMQTTString([]byte{0, 1, 0}, filter), qos), mqttSuback)
	if err == nil && suback[len(suback)-1] != qos {
		return fmt.Errorf("a subscription to %s at QoS %d got the reason code %#x", filter, qos, suback[len(suback)-1])
	}
	return err
}

// call sends a packet, and returns the content of its reply.
func (l *mqttLink) call(first byte, content []byte, reply byte) ([]byte, error) {
	if err := l.SetReadDeadline(time.Now().Add(2 * time.Minute)); err != nil {
		return nil, err
	}
	if _, err := l.Write(append(binary.AppendUvarint([]byte{first}, uint64(len(content))), content...)); err != nil {
		return nil, err
	}
	_, content, err := l.next(reply)
	if err != nil {
		return nil, err
	}
	return content, l.SetReadDeadline(time.Time{})
}

// next reads a packet, which must be of the given type. The content is valid until the following call.
func (l *mqttLink) next(want byte) (flags byte, content []byte, err error) {
	first, err := l.in.ReadByte()
	if err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(l.in)
	if err == nil {
		content, err = take(l.in, int(size))
	}
	switch kind := first & 0xf0; {
	case err != nil:
		return 0, nil, err
	case kind == mqttDisconnect:
		return 0, nil, fmt.Errorf("closed by the broker: %q", content)
	case kind != want:
		return 0, nil, fmt.Errorf("a packet of type %#x, not %#x", kind, want)
	}
	return first & 0x0f, content, nil
}

// An mqttMessage is valid until its link reads the next.
type mqttMessage struct {
	topic, body []byte
	packetID    []byte // empty at QoS 0
}

// receive reads a PUBLISH, which must have the given QoS and size of body.
func (l *mqttLink) receive(qos byte, size int) (m mqttMessage, err error) {
	flags, content, err := l.next(mqttPublish)
	if err != nil {
		return m, err
	}
	if got := flags >> 1 & 3; got != qos {
		return m, fmt.Errorf("a message at QoS %d, not %d", got, qos)
	}
	end := 2 + int(be.Uint16(content))
	m.topic, content = content[2:end], content[end:]
	if qos > 0 {
		m.packetID, content = content[:2], content[2:]
	}
	properties, width := binary.Uvarint(content)
	m.body = content[width+int(properties):]
	if len(m.body) != size {
		return m, fmt.Errorf("a body of %d bytes, not %d", len(m.body), size)
	}
	return m, nil
}

func appendMQTTString(b []byte, s string) []byte {
	return append(be.AppendUint16(b, uint16(len(s))), s...)
}

// appendMQTTPublish adds a PUBLISH at QoS 1, with no properties.
func appendMQTTPublish(b []byte, topic string, packetID uint16, body []byte) []byte {
	b = binary.AppendUvarint(append(b, mqttPublish|1<<1), uint64(2+len(topic)+2+1+len(body)))
	b = be.AppendUint16(appendMQTTString(b, topic), packetID)
	return append(append(b, 0), body...)
}
