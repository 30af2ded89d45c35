//go:build unix && logins

package logins

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"
	mqtt "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/identity"
)

func (s *site) testEveryProtocol(t *testing.T) {
	n := s.Nodes[0]
	byMQTT := func(url string) func(user, secret string) error {
		return func(user, secret string) error {
			client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(url).SetUsername(user).SetPassword(secret).SetProtocolVersion(4))
			defer client.Disconnect(0)
			connected := client.Connect()
			<-connected.Done()
			return connected.Error()
		}
	}
	protocols := map[string]func(user, secret string) error{
		"AMQP 0-9-1": func(user, secret string) error {
			conn, err := s.dial(user, secret)
			if err != nil {
				return err
			}
			return conn.Close()
		},
		"AMQP 1.0": func(user, secret string) error {
			conn, err := s.dial10(t, user, secret)
			if err != nil {
				return err
			}
			return conn.Close()
		},
		"MQTT":     byMQTT("tcp://" + n.MQTTAddr),
		"Web MQTT": byMQTT(n.WebMQTTURL()),
		"STOMP":    func(user, secret string) error { return stompOver(dialTCP(t, n.STOMPAddr)).connect(user, secret) },
		"Web STOMP": func(user, secret string) error {
			socket, _, err := websocket.Dial(t.Context(), n.WebSTOMPURL(), nil) //nolint:bodyclose // the socket owns it
			must(t, err)
			defer func() { _ = socket.CloseNow() }()
			return stompOver(websocket.NetConn(t.Context(), socket, websocket.MessageText)).connect(user, secret)
		},
		"HTTP": func(user, secret string) error {
			if a := withPassword(user, secret).call(t, n, "GET", "overview", nil); a.status != 200 {
				return errors.New(a.Raw)
			}
			return nil
		},
	}
	large := s.token(t, "app", time.Hour, "tag:management", "read:*/*", strings.Repeat("x", 10_000))
	for name, logIn := range protocols {
		for user, secret := range map[string]string{
			"guest": "guest", "olga": identity.Password("olga"), "hank": identity.Password("hank"),
			"ignored": s.provider.Token(t, identity.AllScopes, time.Hour), "large": large,
		} {
			if err := logIn(user, secret); err != nil {
				t.Errorf("%s as %s: %v", name, user, err)
			}
		}
		if logIn("olga", "wrong") == nil || logIn("app", s.token(t, "app", -time.Hour)) == nil {
			t.Errorf("%s takes a wrong password or an expired token", name)
		}
	}
}

// holds waits until a queue gives these messages to another consumer.
func holds(t *testing.T, ch *amqp.Channel, queue string, bodies ...string) {
	t.Helper()
	deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
	must(t, err)
	for _, want := range bodies {
		if got := string(next(t, deliveries).Body); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func (s *site) testExpiry091(t *testing.T) {
	queue, other := s.queue(t, "held")
	conn, consumer := s.channel(t, "", s.token(t, "app", shortLife))
	closed := consumer.NotifyClose(make(chan *amqp.Error, 1))
	deliveries, err := consumer.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	next(t, deliveries)
	closedWith(t, next(t, closed), amqp.AccessRefused, "credential expired")
	holds(t, other, queue, "held")

	inspect := func() error {
		ch, err := conn.Channel()
		must(t, err)
		_, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	}
	closedWith(t, inspect(), amqp.AccessRefused, "credential expired")
	must(t, conn.UpdateSecret(s.token(t, "app", time.Hour), "late"))
	must(t, inspect())
}

func (s *site) testRenewal091(t *testing.T) {
	kept, other := s.queue(t)
	lost, _ := s.queue(t)
	conn, keeper := s.channel(t, "", s.token(t, "app", shortLife))
	firstExpiry := time.After(shortLife)
	loser, err := conn.Channel()
	must(t, err)
	closed := loser.NotifyClose(make(chan *amqp.Error, 1))
	_, err = loser.Consume(lost, "", false, false, false, false, nil)
	must(t, err)
	deliveries, err := keeper.Consume(kept, "", false, false, false, false, nil)
	must(t, err)

	must(t, conn.UpdateSecret(s.token(t, "app", time.Hour, "read:*/"+kept), "narrower"))
	closedWith(t, next(t, closed), amqp.AccessRefused, "read access to queue")
	<-firstExpiry
	must(t, other.Publish("", kept, false, false, amqp.Publishing{Body: []byte("later")}))
	if got := string(next(t, deliveries).Body); got != "later" {
		t.Errorf("got %q", got)
	}
	closedWith(t, conn.UpdateSecret(s.token(t, "another", time.Hour), "theft"), amqp.NotAllowed, "is for user '{oauth2}another'")
}

func (s *site) dial10(t *testing.T, user, secret string) (*amqp10.Conn, error) {
	return amqp10.Dial(t.Context(), "amqp://"+s.Nodes[0].AMQPAddr, &amqp10.ConnOptions{SASLType: amqp10.SASLTypePlain(user, secret)})
}

func (s *site) testRenewal10(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	queue, other := s.queue(t, "held")
	conn, err := s.dial10(t, "", s.token(t, "app", time.Hour))
	must(t, err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	paired := map[string]any{"paired": true}
	requests, err := session.NewSender(ctx, "/management", &amqp10.SenderOptions{Name: "pair", Properties: paired, SettlementMode: amqp10.SenderSettleModeSettled.Ptr()})
	must(t, err)
	replies, err := session.NewReceiver(ctx, "/management", &amqp10.ReceiverOptions{Name: "pair", Properties: paired, RequestedSenderSettleMode: amqp10.SenderSettleModeSettled.Ptr()})
	must(t, err)
	renew := func(token string) (status string) {
		properties := &amqp10.MessageProperties{MessageID: "1", Subject: new("PUT"), To: new("/auth/tokens"), ReplyTo: new("$me")}
		must(t, requests.Send(ctx, &amqp10.Message{Properties: properties, Value: []byte(token)}, nil))
		reply, err := replies.Receive(ctx, nil)
		must(t, err)
		must(t, replies.AcceptMessage(ctx, reply))
		return *reply.Properties.Subject
	}
	consumer, err := session.NewReceiver(ctx, "/queues/"+queue, nil)
	must(t, err)
	_, err = consumer.Receive(ctx, nil)
	must(t, err)
	if refused, accepted := renew(s.token(t, "another", time.Hour)), renew(s.token(t, "app", shortLife)); refused != "403" || accepted != "204" {
		t.Errorf("another user's token got %s, and its own %s", refused, accepted)
	}
	next(t, conn.Done())
	if e, ok := errors.AsType[*amqp10.ConnError](conn.Err()); !ok || e.RemoteErr == nil || e.RemoteErr.Condition != amqp10.ErrCondUnauthorizedAccess {
		t.Errorf("it was closed with %v", conn.Err())
	}
	holds(t, other, queue, "held")
}

func dialTCP(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	return conn
}

func (s *site) testRenewalMQTT(t *testing.T) {
	const method = "OAUTH2-JWT"
	wills, other := s.queue(t)
	must(t, other.QueueBind(wills, wills, "amq.topic", false, nil))
	conn := dialTCP(t, s.Nodes[0].MQTTAddr)
	exchange := func(p packets.Packet) packets.Packet {
		if p != nil {
			_, err := p.WriteTo(conn)
			must(t, err)
		}
		answer, err := packets.ReadPacket(conn)
		must(t, err)
		return answer.Content
	}
	withToken := func(life time.Duration) *packets.Properties {
		return &packets.Properties{AuthMethod: method, AuthData: []byte(s.token(t, "lamp", life))}
	}
	connack, _ := exchange(&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: rand.Text(), CleanStart: true, Properties: withToken(time.Hour),
		WillFlag: true, WillTopic: wills, WillMessage: []byte("gone"), WillProperties: &packets.Properties{},
	}).(*packets.Connack)
	if connack == nil || connack.ReasonCode != 0 || connack.Properties.AuthMethod != method {
		t.Fatalf("got %v", connack)
	}
	if got, ok := exchange(&packets.Auth{ReasonCode: packets.AuthReauthenticate, Properties: withToken(shortLife)}).(*packets.Auth); !ok || got.ReasonCode != 0 {
		t.Fatalf("got %v", got)
	}
	if got, ok := exchange(nil).(*packets.Disconnect); !ok || got.ReasonCode != packets.DisconnectMaximumConnectTime {
		t.Errorf("got %v", got)
	}
	holds(t, other, wills, "gone")
}

type stompClient struct {
	net.Conn
	in *bufio.Reader
}

func stompOver(conn net.Conn) stompClient { return stompClient{conn, bufio.NewReader(conn)} }

// expect sends a frame, if it is given one, and reads the next.
func (c stompClient) expect(send, command, text string) error {
	if send != "" {
		if _, err := c.Write([]byte(send + "\n\n\x00")); err != nil {
			return err
		}
	}
	frame, err := c.in.ReadString(0)
	if !strings.HasPrefix(strings.TrimSpace(frame), command) || !strings.Contains(frame, text) {
		return fmt.Errorf("got %q and %w, want %s with %q", frame, err, command, text)
	}
	return nil
}

func (c stompClient) connect(user, secret string) error {
	return c.expect("CONNECT\naccept-version:1.2\nlogin:"+user+"\npasscode:"+secret, "CONNECTED", "")
}

func (s *site) testExpirySTOMP(t *testing.T) {
	queue, other := s.queue(t, "held")
	c := stompOver(dialTCP(t, s.Nodes[0].STOMPAddr))
	must(t, c.connect("", s.token(t, "app", shortLife)))
	must(t, c.expect("SUBSCRIBE\nid:1\nack:client\ndestination:/amq/queue/"+queue, "MESSAGE", "held"))
	must(t, c.expect("", "ERROR", "credential expired"))
	holds(t, other, queue, "held")
}
