package stomp

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// FuzzSend checks that whatever is accepted can be stored, and is shown with its destination and headers.
func FuzzSend(f *testing.F) {
	f.Add("/exchange/a%2Fb/key", "priority:07\nreply-to:/reply-queue/r\nown:1\nown:2\npersistent:True", []byte("\x01a\x01b"))
	f.Add("/amq/queue/q", "timestamp:1\nuser-id:me\nuser-id:other\nack:1", []byte{0xff})
	f.Fuzz(func(t *testing.T, destination, lines string, damaged []byte) {
		to, err := parseDestination(destination, "amq.topic")
		if err != nil {
			return
		}
		if to.kind != toTempQueue && to.kind != toReplyQueue {
			shown := formatDestination(to.exchange, to.key, "amq.topic")
			if again, err := parseDestination(shown, "amq.topic"); err != nil || again.exchange != to.exchange || again.key != to.key {
				t.Fatalf("%+v is shown as %q, which gives %+v and %v", to, shown, again, err)
			}
		}
		var headers frame.Headers
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, ":")
			headers = append(headers, frame.Header{Name: name, Value: value})
		}
		m, err := newMessage(to, headers, nil)
		if err != nil {
			return
		}
		var p message.Properties
		must(t, p.Parse(m.Properties))
		if got, ok := publishersHeaders(&m, &p); !ok || !slices.Equal(got, headers) {
			t.Fatalf("%q came back as %q", headers, got)
		}
		m.Original = damaged
		if got := appendMessageHeaders(nil, &m); got.Index("ack") >= 0 || got.Get("user-id") != string(p.Get(message.UserID)) {
			t.Fatalf("the original %q gives %q", damaged, got)
		}
	})
}
