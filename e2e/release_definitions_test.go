//go:build unix

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// storedDefinitions are made by PUT, and must read back with the same fields. $ stands for the stock's name.
var storedDefinitions = []struct{ path, fields string }{
	{"vhosts/$", `{"description": "Größe 订单", "tags": ["a", "b"], "default_queue_type": "classic", "protected_from_deletion": true}`},
	{"permissions/$/$", `{"configure": "^$-", "write": "^amq\\.topic", "read": "^(?!secret)"}`},
	{"topic-permissions/$/$/amq.topic", `{"exchange": "amq.topic", "write": "^{username}\\.", "read": ".*"}`},
	{"users/$-imported", `{"tags": ["monitoring"], "hashing_algorithm": "rabbit_password_hashing_md5", "password_hash": "c2FsdAAAAAAAAAAAAAAAAAAAAAA=", "limits": {"max-channels": 7}}`},
	{"global-parameters/$", `{"value": {"list": [1, 2.5, "three", null]}}`},
	{"policies/$/bounded", `{"pattern": "^bounded", "apply-to": "queues", "priority": 3, "definition": {"max-length": 5}}`},
	{"operator-policies/$/stricter", `{"pattern": "^bounded", "apply-to": "queues", "priority": 0, "definition": {"max-length": 2}}`},
	{"exchanges/$/inner", `{"type": "topic", "durable": false, "auto_delete": true, "internal": true, "arguments": {"x-own": [true, {"a": 1}]}}`},
	{"queues/$/orders%20%2F%E8%AE%A2", `{"name": "orders /订", "durable": true, "auto_delete": true, "arguments": {"x-single-active-consumer": true}}`},
}

// storedLimits are set one by one, and read as a list.
var storedLimits = []string{"vhost-limits/$/max-queues", "vhost-limits/$/max-connections", "user-limits/$/max-connections"}

// deletedDefinitions are made and deleted again.
var deletedDefinitions = []struct{ path, fields string }{
	{"vhosts/$-deleted", `{}`},
	{"users/$-deleted", `{"tags": "", "password": "x"}`},
	{"permissions/$/$-imported", `{"configure": "", "write": "", "read": ""}`},
	{"global-parameters/$-deleted", `{"value": 1}`},
	{"policies/$/deleted", `{"pattern": "", "definition": {"max-length": 0}}`},
	{"exchanges/$/deleted", `{"type": "fanout"}`},
	{"queues/$/deleted", `{"durable": true}`},
}

const storedLogin = `{"username": "$", "password": "pässword"}`

func (s stock) writeDefinitions() {
	s.call("PUT users/$", `{"tags": "management", "password": "pässword"}`)
	for _, d := range storedDefinitions {
		s.call("PUT "+strings.TrimSuffix(d.path, "/amq.topic"), d.fields)
	}
	for _, path := range storedLimits {
		s.call("PUT "+path, `{"value": 1000}`)
	}
	for _, d := range deletedDefinitions {
		s.call("PUT "+d.path, d.fields)
	}
	for _, d := range deletedDefinitions {
		s.call("DELETE "+d.path, "")
	}
	s.call("POST definitions/$", `{"exchanges": [{"name": "imported", "type": "headers"}]}`)
	s.inSession("POST logout")
}

func (s stock) checkDefinitions() {
	for _, d := range storedDefinitions {
		s.hasFields(d.path, d.fields)
	}
	s.hasFields("vhost-limits/$", `{"value": {"max-queues": 1000, "max-connections": 1000}}`)
	s.hasFields("user-limits/$", `{"value": {"max-connections": 1000}}`)
	s.hasFields("exchanges/$/imported", `{"type": "headers"}`)
	for _, d := range deletedDefinitions {
		status, _ := s.request(http.DefaultClient, s.node.APIURL(), "GET "+d.path, "")
		s.Equal("status of "+d.path, status, http.StatusNotFound)
	}

	s.inSession("GET whoami")
	ch := s.ConnAs(0, s.Vhost, "pässword", s.Vhost).Chan()
	ch.Pub("amq.topic", s.Vhost+".own", "allowed")
	ch.Fails(ch.Publish("amq.topic", "other", false, false, Text("refused")), 403, "topic 'other'")
}

// inSession logs the stock's user in as the console does, and makes a request that must succeed.
func (s stock) inSession(request string) {
	jar, err := cookiejar.New(nil)
	s.Must(err)
	for _, each := range []string{"POST login", request} {
		status, answer := s.request(&http.Client{Jar: jar}, "http://"+s.node.HTTPAddr, each, storedLogin)
		s.True(status/100 == 2, "%s: %d %s", each, status, answer)
	}
}

// hasFields looks at an object, or at a list of one. A later release may add fields.
func (s stock) hasFields(path, fields string) {
	s.Helper()
	var got, want Table
	s.Must(json.Unmarshal([]byte(strings.Trim(s.call("GET "+path, ""), "[]")), &got))
	s.Must(json.Unmarshal([]byte(strings.ReplaceAll(fields, "$", s.Vhost)), &want))
	for name := range want {
		s.Equal(name+" of "+path, got[name], want[name])
	}
}

// call makes a request such as "GET vhosts/$" as guest, which must succeed.
func (s stock) call(request, body string) string {
	s.Helper()
	status, answer := s.request(http.DefaultClient, s.node.APIURL(), request, body)
	s.True(status/100 == 2, "%s: %d %s", request, status, answer)
	return answer
}

func (s stock) request(client *http.Client, base, request, body string) (status int, answer string) {
	s.Helper()
	method, path, _ := strings.Cut(strings.ReplaceAll(request, "$", s.Vhost), " ")
	r, err := http.NewRequest(method, base+"/api/"+path, strings.NewReader(strings.ReplaceAll(body, "$", s.Vhost)))
	s.Must(err)
	response, err := client.Do(r)
	s.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.Must(err)
	return response.StatusCode, string(text)
}
