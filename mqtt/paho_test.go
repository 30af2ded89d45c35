package mqtt

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"
)

func (v *tenant) await(token paho3.Token) {
	v.Helper()
	equal(v, "finished in time", token.WaitTimeout(testTimeout), true)
	must(v, token.Error())
}

func (v *tenant) paho3(node int, version uint, id string, clean bool, received chan<- string) paho3.Client {
	v.Helper()
	c := paho3.NewClient(paho3.NewClientOptions().AddBroker("tcp://" + v.nodes[node].addr).SetProtocolVersion(version).
		SetClientID(id).SetCleanSession(clean).SetAutoReconnect(false).SetUsername(v.name + ":" + v.name).SetPassword(v.name).
		SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) {
			received <- fmt.Sprintf("%s %s %d", m.Topic(), m.Payload(), m.Qos())
		}))
	v.await(c.Connect())
	v.Cleanup(func() { c.Disconnect(0) })
	return c
}

func (v *tenant) paho5(node int, id string, received chan<- string) *paho.Client {
	v.Helper()
	socket, err := net.Dial("tcp", v.nodes[node].addr)
	must(v, err)
	c := paho.NewClient(paho.ClientConfig{Conn: socket, OnPublishReceived: []func(paho.PublishReceived) (bool, error){
		func(r paho.PublishReceived) (bool, error) {
			received <- fmt.Sprintf("%s %s %d", r.Packet.Topic, r.Packet.Payload, r.Packet.QoS)
			return true, nil
		},
	}})
	_, err = c.Connect(v.Context(), &paho.Connect{
		ClientID: id, CleanStart: true, KeepAlive: 30, UsernameFlag: true, Username: v.name + ":" + v.name, PasswordFlag: true, Password: []byte(v.name),
	})
	must(v, err)
	v.Cleanup(func() { _ = c.Disconnect(new(paho.Disconnect)) })
	return c
}

func (v *tenant) expectFrom(received <-chan string, want string) {
	v.Helper()
	select {
	case got := <-received:
		equal(v, "the delivery", got, want)
	case <-time.After(testTimeout):
		v.Fatalf("%s has not come", want)
	}
}

// Each version publishes to all three, and a session goes on after its node has stopped.
func TestStockClients(t *testing.T) {
	t.Parallel()
	v := newTenant(t, startCluster(t, 3))
	inboxes := []chan string{make(chan string, 16), make(chan string, 16), make(chan string, 16)}
	v31, v311, v5 := v.paho3(0, 3, "v31", true, inboxes[0]), v.paho3(1, 4, "v311", false, inboxes[1]), v.paho5(2, "v5", inboxes[2])
	v.await(v31.Subscribe("from/+", 2, nil))
	v.await(v311.Subscribe("from/+", 2, nil))
	_, err := v5.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "from/+", QoS: 2}}})
	must(t, err)
	for qos := range byte(3) {
		for topic, publish := range map[string]func(topic string){
			"from/3.1":   func(topic string) { v.await(v31.Publish(topic, qos, false, "hi")) },
			"from/3.1.1": func(topic string) { v.await(v311.Publish(topic, qos, false, "hi")) },
			"from/5": func(topic string) {
				_, err := v5.Publish(t.Context(), &paho.Publish{Topic: topic, QoS: qos, Payload: []byte("hi")})
				must(t, err)
			},
		} {
			publish(topic)
			for _, inbox := range inboxes {
				v.expectFrom(inbox, fmt.Sprintf("%s hi %d", topic, qos))
			}
		}
	}
	v.await(v311.Publish("nobody", 2, false, "")) // so its last PUBREC has been read
	v.nodes[1].stop()
	v.await(v31.Publish("from/later", 2, false, "hi"))
	v.paho3(2, 4, "v311", false, inboxes[1])
	v.expectFrom(inboxes[1], "from/later hi 2")
}
