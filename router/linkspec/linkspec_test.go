package linkspec_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router/linkspec"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestURIs(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://":                           "local default",
		"amqp:///":                          "local default",
		"amqp:///%2F":                       "local /",
		"amqp://u:p@/shop":                  "local shop",
		"amqp://:5673":                      "localhost:5673 default  ",
		"amqp://MQ.example.com":             "mq.example.com:5672 default  ",
		"amqps://a%40b:p%2F%3A@[::1]/a%2Fb": "[::1]:5671 a/b a@b p/:",
	} {
		u := must(linkspec.ParseURI(text, "default"))
		password, _ := u.Password()
		got := strings.Join([]string{u.Address(), u.Vhost, u.User, password}, " ")
		if u.Local() {
			got = "local " + u.Vhost
		}
		equal(t, text, got, want)
	}

	u := must(linkspec.ParseURI("amqps://h?cacertfile=/ca&certfile=/c&keyfile=/k&password=open&verify=verify_none&server_name_indication=n"+
		"&auth_mechanism=external&auth_mechanism=plain&heartbeat=0&connection_timeout=1500&channel_max=7&frame_max=8192", "/"))
	equal(t, "TLS", fmt.Sprintln(u.TLS, u.CACertFile, u.CertFile, u.KeyFile, u.KeyPassword(), u.SkipVerify, u.ServerName), "true /ca /c /k open true n\n")
	equal(t, "tuning", fmt.Sprintln(u.Mechanisms, *u.Heartbeat, u.ConnectTimeout, u.ChannelMax, u.FrameMax), "[EXTERNAL PLAIN] 0s 1.5s 7 8192\n")
}

func TestNoFormOfAURIShowsItsPasswords(t *testing.T) {
	u := must(linkspec.ParseURI("amqps://app:s3cret@h/v?keyfile=/k&pass%77ord=s3cret&heartbeat=5", "/"))
	equal(t, "shown", u.String(), "amqps://app@h/v?keyfile=/k&heartbeat=5")
	var text strings.Builder
	hidden := struct{ uri linkspec.URI }{u} // fmt cannot call the methods of an unexported field
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		fmt.Fprintf(&text, verb+verb+verb, u, &u, hidden)
	}
	text.Write(must(json.Marshal(u)))
	slog.New(slog.NewJSONHandler(&text, nil)).Info("", "uri", u)
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "uri", u)
	if strings.Contains(text.String(), "s3cret") {
		t.Error(text.String())
	}
}

func TestAShovelsKeysAndTheirOldSpellings(t *testing.T) {
	const ends = `"src-uri": "amqp://", "src-queue": "a", "dest-uri": ["amqp://x", "amqp://y"]`
	plain := must(linkspec.ParseShovel([]byte(`{` + ends + `}`)))
	equal(t, "defaults", fmt.Sprintln(plain.AckMode, plain.ReconnectDelay, plain.Source.Prefetch, plain.Source.DeleteAfter.Never(), plain.Source.Protocol,
		plain.Destination.Exchange == nil, plain.Source.URIs[0].Vhost, plain.Destination.URIs), "on-confirm 5s 0 true amqp091 true / [amqp://x amqp://y]\n")

	current := must(linkspec.ParseShovel([]byte(`{` + ends + `, "src-prefetch-count": 9, "prefetch-count": 1, "src-delete-after": 0,
		"dest-add-forward-headers": true, "dest-add-timestamp-header": true, "dest-publish-properties": {"delivery_mode": 2, "app_id": ""}}`)))
	old := must(linkspec.ParseShovel([]byte(`{` + ends + `, "prefetch-count": 9, "delete-after": 0, "src-queue-args": [],
		"add-forward-headers": true, "add-timestamp-header": true, "publish-properties": {"delivery_mode": 2, "app_id": ""}}`)))
	old.Source.QueueArguments = nil
	equal(t, "old spellings", old, current)
	equal(t, "source", fmt.Sprint(current.Source.Prefetch, *current.Source.DeleteAfter.Count), "9 0")
	equal(t, "headers", current.Destination.AddForwardHeaders && current.Destination.AddTimestampHeader, true)
	equal(t, "properties", current.Destination.PublishProperties, linkspec.Properties{DeliveryMode: new(uint8(2)), AppID: new("")})

	mixed := must(linkspec.ParseShovel([]byte(`{"src-protocol": "local", "src-uri": "amqp://localhost/v", "src-exchange": "x", "src-prefetch-count": 0,
		"dest-protocol": "amqp10", "dest-uri": "amqp://h?hostname=vhost:w", "dest-address": "/queues/q", "dest-properties": {"to": "t"}, "reconnect-delay": 0.5}`)))
	equal(t, "local", fmt.Sprintln(mixed.Source.URIs[0].Local(), mixed.Source.Prefetch, mixed.ReconnectDelay), "true 65535 500ms\n")
	equal(t, "amqp10", mixed.Destination.Address+" "+mixed.Destination.URIs[0].Hostname, "/queues/q vhost:w")
	equal(t, "amqp10's properties", mixed.Destination.Properties, field.Table{{Name: "to", Value: field.String("t")}})
}

func TestASetOverridesOnlyWhatItGives(t *testing.T) {
	u := must(linkspec.ParseUpstream("shop", []byte(`{"uri": "amqp://h", "exchange": "x", "expires": 60000, "max-hops": 3, "trust-user-id": true,
		"resource-cleanup-mode": "never", "queue-type": "quorum", "bind-nowait": false, "channel-use-mode": "single", "queues": ["a"]}`)))
	want := linkspec.Upstream{
		URIs: u.URIs, ReconnectDelay: 5 * time.Second, AckMode: linkspec.OnConfirm, TrustUserID: true, Exchange: "x", MaxHops: 3,
		Expires: time.Minute, QueueType: "quorum", KeepBuffer: true, Queues: []string{"a"},
	}
	equal(t, "upstream", u, want)
	equal(t, "default vhost", u.URIs[0].Vhost, "shop")

	set := must(linkspec.ParseUpstreamSet([]byte(`[{"upstream": "a"}, {"upstream": "a", "exchange": "y", "trust-user-id": false}]`)))
	equal(t, "without overrides", set[0].Override(u), want)
	want.Exchange, want.TrustUserID = "y", false
	equal(t, "with overrides", set[1].Override(u), want)
}

// A message-ttl of 0 would drop whatever the link does not take at once.
func TestALibrarysZeroValuesCountAsAbsent(t *testing.T) {
	got := must(linkspec.ParseUpstream("/", []byte(`{"uri": ["amqp://h"], "expires": 0, "message-ttl": 0, "max-hops": 0, "exchange": "", "ack-mode": "", "queue": null}`)))
	equal(t, "upstream", got, must(linkspec.ParseUpstream("/", []byte(`{"uri": "amqp://h"}`))))
}

const validEnds = `"src-uri": "amqp://", "dest-uri": "amqp://", "src-queue": "q"`

var refusals = []struct {
	component   linkspec.Component
	value, want string
}{
	{"shovel", `[]`, "must be a JSON object"},
	{"shovel", `{`, "needs a value in JSON"},
	{"shovel", `{}`, "'src-uri' is required"},
	{"shovel", `{"src-uri": "amqp://", "dest-uri": "amqp://"}`, "'src-queue' or 'src-exchange' is required"},
	{"shovel", `{` + validEnds + `, "src-exchange": "x"}`, "only one of 'src-queue' and 'src-exchange'"},
	{"shovel", `{` + validEnds + `, "dest-queue": "q", "dest-exchange": "x"}`, "only one of 'dest-queue' and 'dest-exchange'"},
	{"shovel", `{` + validEnds + `, "dst-queue": "q"}`, `"dst-queue" is not a key of a shovel from amqp091 to amqp091`},
	{"shovel", `{` + validEnds + `, "dest-queue": ["amqp://u:s3cret@h"]}`, "'dest-queue' must be a string"},
	{"shovel", `{` + validEnds + `, "ack-mode": "amqp://u:s3cret@h"}`, "one of on-confirm, on-publish, no-ack"},
	{"shovel", `{` + validEnds + `, "ack-mode": "no-ack", "delete-after": 1}`, "cannot be a number"},
	{"shovel", `{` + validEnds + `, "src-delete-after": -1}`, "never, queue-length or a number"},
	{"shovel", `{` + validEnds + `, "reconnect-delay": 1e99}`, "a number of seconds"},
	{"shovel", `{` + validEnds + `, "publish-properties": {"priority": 256}}`, "in 'publish-properties', 'priority' must be"},
	{"shovel", `{` + validEnds + `, "dest-protocol": "amqp10", "dest-address": "a"}`, "needs a host for amqp10"},
	{"shovel", `{` + validEnds + `, "src-queue-args": {"a": "` + strings.Repeat("&", 20_000) + `"}}`, "the limit is 65536"},
	{"federation-upstream", `{"uri": []}`, "a list of 1 to 32"},
	{"federation-upstream", `{"uri": ["amqp://h", "http://u:s3cret@h"]}`, "URI 2 of 'uri' is not valid: it must start with amqp://"},
	{"federation-upstream", `{"uri": "amqp://u:s3cret%zz@h"}`, "percent-encoded"},
	{"federation-upstream", `{"uri": "amqp://u:1/s3cret@h"}`, "percent-encoded"},
	{"federation-upstream", `{"uri": "amqp://u:a@b/s3cret@h"}`, "percent-encoded"},
	{"federation-upstream", `{"uri": "amqp://u:1?s3cret@h"}`, "percent-encoded"},
	{"federation-upstream", `{"uri": "amqp://u:1#s3cret@h"}`, "percent-encoded"},
	{"federation-upstream", `{"uri": "amqp://u:s3cret@h:0"}`, "its port"},
	{"federation-upstream", `{"uri": "amqp://h?pasword=s3cret"}`, "unknown option"},
	{"federation-upstream", `{"uri": "amqp://h?heartbeat=s3cret"}`, "'heartbeat' must be an integer"},
	{"federation-upstream", `{"uri": "amqp://h", "queues": [""]}`, "'queues' must be"},
	{"federation-upstream-set", `{"upstream": "a"}`, "must be a list"},
	{"federation-upstream-set", `[{"upstream": "a"}, {}]`, "in member 2, 'upstream' is required"},
	{"federation-upstream-set", `[{"upstream": "a", "uri": "amqp://u:s3cret@h"}]`, `"uri" is not a key`},
	{"sharding", `{}`, "no component"},
}

func TestARefusalNamesItsCauseAndNoPassword(t *testing.T) {
	for _, c := range refusals {
		_, err := linkspec.Check(c.component, "/", []byte(c.value))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.200s: got %v, want %s", c.value, err, c.want)
		}
	}
}

func TestWhichPasswordsAreKept(t *testing.T) {
	const stored = `{"uri":["amqp://a:one@x","amqps://b:two@y?password=key&keyfile=k"]}`
	for _, c := range []struct {
		uris, want  string
		kept, tunes bool
	}{
		{`["amqp://a@x","amqps://b@y?keyfile=k"]`, `["amqp://a:one@x","amqps://b:two@y?password=key&keyfile=k"]`, true, true},
		{`["amqps://b@y?keyfile=k","amqp://a@x"]`, `["amqps://b:two@y?password=key&keyfile=k","amqp://a:one@x"]`, true, false},
		{`["amqp://a:new@x","amqps://b:@y?keyfile=k&password="]`, `["amqp://a:new@x","amqps://b:@y?keyfile=k&password="]`, false, true},
		{`["amqp://z","amqps://z?keyfile=l","amqp://a@z"]`, `["amqp://z","amqps://z?keyfile=l&password=key","amqp://a@z"]`, true, false},
		{`"amqp://a@z"`, `"amqp://a:one@z"`, true, false},
		{`"amqp://z"`, `"amqp://z"`, false, false},
	} {
		merged, kept := linkspec.KeepPasswords([]byte(`{"prefetch-count":1,"uri":`+c.uris+`}`), []byte(stored))
		equal(t, c.uris, string(must(linkspec.Canonical(merged))), string(must(linkspec.Canonical([]byte(`{"prefetch-count":1,"uri":`+c.want+`}`)))))
		equal(t, c.uris+": kept, and only tunes", [2]bool{kept, linkspec.OnlyTunes(merged, []byte(stored))}, [2]bool{c.kept, c.tunes})
	}
}

// FuzzCheck holds every valid value to this: it is shown without passwords, and putting that back changes nothing.
func FuzzCheck(f *testing.F) {
	for _, c := range refusals {
		f.Add(c.value[:min(len(c.value), 200)])
	}
	f.Add(`{"uri": ["amqps://a:b@h:1/v?keyfile=k&password=p&heartbeat=1", "amqp://a:c@h", "amqp://a:d@h"], "queue": "q"}`)
	f.Add(`{"src-uri": "amqp://a:@/v", "dest-uri": "amqp://:p@[::1]?", "src-queue": "q", "dest-queue-args": {"a": [1.5]}}`)
	f.Add(`[{"upstream": "a", "max-hops": 2}]`)
	f.Fuzz(func(t *testing.T, value string) {
		for _, component := range []linkspec.Component{linkspec.ShovelComponent, linkspec.UpstreamComponent, linkspec.UpstreamSetComponent} {
			if _, err := linkspec.Check(component, "/", []byte(value)); err != nil {
				continue
			}
			stored := must(linkspec.Canonical([]byte(value)))
			shown := linkspec.WithoutPasswords(stored)
			for _, u := range must(linkspec.Check(component, "/", shown)) {
				if _, has := u.Password(); has || u.KeyPassword() != "" {
					t.Errorf("%s is shown as %s", stored, shown)
				}
			}
			merged, _ := linkspec.KeepPasswords(shown, stored)
			equal(t, "put back", string(must(linkspec.Canonical(merged))), string(stored))
			equal(t, "only tunes", linkspec.OnlyTunes(merged, stored), true)
		}
	})
}
