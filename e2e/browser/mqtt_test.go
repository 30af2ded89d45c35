//go:build unix && browser

package browser

import (
	"testing"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// leaveMQTTState plays a device that subscribes, retains two messages and goes away.
func leaveMQTTState(t *testing.T, n *testcluster.Node) {
	await := func(token mqtt.Token) {
		<-token.Done()
		must(t, token.Error())
	}
	device := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + n.MQTTAddr).
		SetUsername("guest").SetPassword("guest").SetClientID("<b id=planted>lamp</b>").SetCleanSession(false))
	await(device.Connect())
	await(device.Subscribe("lamps/+/set", 1, nil))
	await(device.Publish("lamps/7/state", 1, true, "<b id=planted>on</b>"))
	await(device.Publish("lamps/7/firmware", 1, true, []byte{0xff, 0}))
	device.Disconnect(1000)
}
