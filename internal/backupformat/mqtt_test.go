package backupformat

import (
	"bytes"
	"testing"
)

// What is read can be written, and read again.
func FuzzReadMQTT(f *testing.F) {
	var seed bytes.Buffer
	for _, record := range []*MQTTRecord{
		{Retained: &MQTTRetained{Topic: []byte("a"), Message: Message{Properties: []byte{0, 0}, Body: []byte("b")}}},
		{Session: &MQTTSession{ClientID: []byte("c"), Expiry: 1, Subscriptions: []MQTTSubscription{{Filter: []byte("#"), QoS: 1}}}},
	} {
		if err := WriteMQTT(&seed, record); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		var written bytes.Buffer
		for record, err := range ReadMQTT(bytes.NewReader(data)) {
			if err == nil && WriteMQTT(&written, record) != nil {
				t.Fatalf("cannot write %+v", record)
			}
		}
		for _, err := range ReadMQTT(&written) {
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}
