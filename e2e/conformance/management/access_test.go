//go:build unix

package management

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"hash"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// passwordHash is base64(salt + digest(salt + password)) with a salt of four bytes.
func passwordHash(h hash.Hash, password string) string {
	const salt = "\x90\x8d\x00\x0a"
	h.Write([]byte(salt + password))
	return base64.StdEncoding.EncodeToString(h.Sum([]byte(salt)))
}

func TestAPIAuthentication(t *testing.T) {
	a := admin(t)
	u := a.newUser("management", nil)
	u.get("/whoami", 200).has(obj{"name": u.name, "tags": list{"management"}})
	u.password = "mistyped"
	u.get("/whoami", 401)
	u.name = ""
	if challenge := u.get("/overview", 401).header.Get("WWW-Authenticate"); !strings.HasPrefix(challenge, "Basic ") {
		t.Fatalf("WWW-Authenticate is %q", challenge)
	}
}

func TestAPIUserLifecycle(t *testing.T) {
	a := start(t)
	u := a.newUser("management,shop", everything)
	r := a.get("/users/"+u.name, 200).has(obj{"name": u.name, "tags": list{"management", "shop"}, "password_hash": someText, "hashing_algorithm": someText})
	if strings.Contains(string(r.raw), u.password) {
		t.Fatal("the reply holds the clear password")
	}
	a.put("/users/"+u.name, obj{"password": "rotated ü", "tags": list{"monitoring"}}, 204)
	a.get("/users", 200).has(includes(obj{"name": u.name, "tags": list{"monitoring"}}))
	u.get("/whoami", 401)
	u.refused(amqp.AccessRefused)
	u.password = "rotated ü"
	u.connect(0)
	a.del("/users/"+u.name, 204)
	a.del("/users/"+u.name, 404)
	a.get("/vhosts/{v}/permissions", 200).has(excludes(obj{"user": u.name}))
}

// SHA-256 is the default in exports; the topology operator always sends SHA-512.
func TestAPIUserByPasswordHash(t *testing.T) {
	a := start(t)
	for algorithm, h := range map[string]hash.Hash{"rabbit_password_hashing_sha256": sha256.New(), "rabbit_password_hashing_sha512": sha512.New()} {
		u := a.identity()
		a.put("/users/"+u.name, obj{"password_hash": "%%%", "tags": ""}, 400)
		hashed := passwordHash(h, u.password)
		a.put("/users/"+u.name, obj{"password_hash": hashed, "hashing_algorithm": algorithm, "tags": "management"}, 201)
		a.put("/permissions/{v}/"+u.name, everything, 201)
		u.connect(0)
		u.get("/whoami", 200)
		u.password = hashed
		u.refused(amqp.AccessRefused)
	}
}

func TestAPIUserWithoutPasswordCannotLogIn(t *testing.T) {
	a := start(t)
	u := a.identity()
	a.put("/users/"+u.name, obj{"password_hash": "", "tags": "management"}, 201)
	a.put("/permissions/{v}/"+u.name, everything, 201)
	u.password = ""
	u.get("/whoami", 401)
	u.refused(amqp.AccessRefused)
}

func TestAPIPermissionLifecycle(t *testing.T) {
	a := start(t)
	u := a.newUser("", nil)
	path := "/permissions/{v}/" + u.name
	u.refused(amqp.NotAllowed)
	a.get(path, 404)
	a.put(path, obj{"configure": "(", "write": "", "read": ""}, 400)
	a.put("/permissions/{v}/"+unique("absent"), everything, 400).has(badRequest)
	a.put(path, everything, 201)
	a.put(path, obj{"configure": `^mine\.`, "write": ".*", "read": ""}, 204)
	want := obj{"user": u.name, "vhost": a.vhost, "configure": `^mine\.`, "write": ".*", "read": ""}
	a.get(path, 200).has(want)
	a.get("/users/"+u.name+"/permissions", 200).has(list{want})
	a.get("/permissions", 200).has(includes(want))
	ch := u.channel()
	must(t, ch.ExchangeDeclare("mine.x", "fanout", true, false, false, false, nil))
	wantCode(t, ch.ExchangeDeclare("theirs.x", "fanout", true, false, false, false, nil), amqp.AccessRefused)
	a.del(path, 204)
	u.refused(amqp.NotAllowed)
}

func TestAPITopicPermissions(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	path := "/topic-permissions/{v}/" + u.name
	spec := obj{"exchange": "amq.topic", "write": `^eu\.`, "read": ".*"}
	a.put(path, spec, 201)
	a.get(path, 200).has(list{spec}).has(list{obj{"user": u.name, "vhost": a.vhost}})
	ch := u.channel()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	ch.send("amq.topic", "eu.paid", 1)
	must(t, ch.Publish("amq.topic", "us.paid", false, false, amqp.Publishing{}))
	wantCode(t, receive(t, closed), amqp.AccessRefused)
	a.del(path+"/amq.topic", 204)
	u.channel().send("amq.topic", "us.paid", 1)
}

func TestAPITagsGateRoutes(t *testing.T) {
	a := start(t)
	limit := policy("^none$", "queues", 0, obj{"max-length": 1})
	for _, c := range []struct {
		tag                   string
		queues, nodes, policy int
	}{{"", 401, 401, 401}, {"shop", 401, 401, 401}, {"management", 200, 401, 401}, {"policymaker", 200, 401, 201}, {"monitoring", 200, 200, 401}} {
		t.Logf("tag %q", c.tag)
		u := a.newUser(c.tag, everything)
		u.get("/queues/{v}", c.queues)
		u.get("/nodes", c.nodes)
		u.put("/policies/{v}/"+u.name, limit, c.policy)
		u.put("/operator-policies/{v}/p", limit, 401)
		u.put("/vhost-limits/{v}/max-queues", obj{"value": 99}, 401)
		u.put("/permissions/{v}/"+u.name, everything, 401)
		u.get("/users", 401).has(obj{"error": someText, "reason": someText})
		u.get("/definitions/{v}", 401)
		u.del("/vhosts/{v}", 401)
	}
}

func TestAPIVisibilityWithoutVhostAccess(t *testing.T) {
	a := start(t)
	a.queue("q")
	outsider, monitor := a.newUser("management", nil), a.newUser("monitoring", nil)
	outsider.get("/vhosts", 200).has(list{})
	outsider.get("/queues", 200).has(list{})
	outsider.get("/queues/{v}/q", 401)
	monitor.get("/vhosts", 200).has(includes(obj{"name": a.vhost}))
	a.connect(0)
	monitor.await("/connections", includes(obj{"vhost": a.vhost}))
	monitor.del("/queues/{v}/q", 401)
	monitor.post("/queues/{v}/q/get", obj{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}, 401)
}

func TestAPIOtherUsersConnections(t *testing.T) {
	a := start(t)
	owner, peer, monitor := a.newUser("management", everything), a.newUser("management", everything), a.newUser("monitoring", everything)
	conn := owner.connect(0)
	path := "/connections/" + esc(owner.await("/connections", list{obj{"user": owner.name}}).text(0, "name"))
	peer.get("/connections", 200).has(list{})
	peer.del(path, 401)
	monitor.await(path, obj{"user": owner.name})
	monitor.del(path, 401)
	_, err := conn.Channel()
	must(t, err)
}

func TestAPIResourcePermissionsApply(t *testing.T) {
	a := start(t)
	a.queue("theirs")
	a.channel().send("", "theirs", 1)
	u := a.newUser("management", obj{"configure": "^mine", "write": "^mine", "read": "^mine"})
	u.queue("mine")
	u.del("/queues/{v}/mine/contents", 204)
	u.get("/queues/{v}/theirs", 200)
	u.put("/queues/{v}/other", obj{"durable": true}, 401)
	u.del("/queues/{v}/theirs/contents", 401)
	u.del("/queues/{v}/theirs", 401)
	// RabbitMQ refuses these two with 400 or 401 depending on where the check happens.
	u.post("/exchanges/{v}/amq.default/publish", message("theirs", "m"), 400, 401)
	u.post("/queues/{v}/theirs/get", obj{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}, 400, 401)
	a.take("theirs", 5, "ack_requeue_false").has(list{obj{"payload": "0"}})
}

func TestAPIDeletingUserClosesItsConnections(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	first, second := u.closure(0), u.closure(1)
	a.await("/connections/username/"+u.name, list{obj{}, obj{}})
	a.del("/users/"+u.name, 204)
	wantCode(t, receive(t, first), amqp.ConnectionForced)
	wantCode(t, receive(t, second), amqp.ConnectionForced)
	u.refused(amqp.AccessRefused)
}

func TestAPIDeletingVhostClosesConnectionsAndDropsContents(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	a.queue("q")
	a.put("/policies/{v}/p", policy(".*", "queues", 0, obj{"max-length": 1}), 201)
	first, second := u.closure(0), u.closure(1)
	a.await("/connections/username/"+u.name, list{obj{}, obj{}})
	a.del("/vhosts/{v}", 204)
	wantCode(t, receive(t, first), amqp.ConnectionForced)
	wantCode(t, receive(t, second), amqp.ConnectionForced)
	a.newVhost(a.vhost)
	a.get("/queues/{v}", 200).has(list{})
	a.get("/policies/{v}", 200).has(list{})
	a.get("/users/"+u.name+"/permissions", 200).has(list{})
}

func TestAPIVhostQueueLimit(t *testing.T) {
	a := start(t)
	a.put("/vhost-limits/{v}/max-queues", obj{"value": 1}, 204)
	a.get("/vhost-limits/{v}", 200).has(list{obj{"vhost": a.vhost, "value": exactly(obj{"max-queues": 1})}})
	a.queue("first")
	a.put("/queues/{v}/second", obj{"durable": true}, 400).has(obj{"reason": mentions("limit")})
	_, err := a.channel().QueueDeclare("second", true, false, false, false, nil)
	wantCode(t, err, amqp.PreconditionFailed)
	a.del("/vhost-limits/{v}/max-queues", 204)
	a.queue("second")
}

func TestAPIVhostConnectionLimitSpansNodes(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	a.put("/vhost-limits/{v}/max-connections", obj{"value": 1}, 204)
	u.connect(1)
	a.await("/connections/username/"+u.name, list{obj{}})
	u.refused(amqp.NotAllowed)
	a.put("/vhost-limits/{v}/max-connections", obj{"value": -1}, 204)
	u.connect(0)
}

func TestAPIUserLimits(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	path := "/user-limits/" + u.name
	a.put(path+"/max-connections", obj{"value": 1}, 204)
	a.put(path+"/max-channels", obj{"value": 1}, 204)
	a.get(path, 200).has(list{obj{"user": u.name, "value": exactly(obj{"max-connections": 1, "max-channels": 1})}})
	conn := u.connect(0)
	_, err := conn.Channel()
	must(t, err)
	a.await("/vhosts/{v}/channels", list{obj{"user": u.name}})
	u.refused(amqp.NotAllowed)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	if _, err = conn.Channel(); err == nil {
		t.Fatal("a second channel opened")
	}
	wantCode(t, receive(t, closed), amqp.NotAllowed)
	a.del(path+"/max-connections", 204)
	u.connect(0)
	u.connect(0)
}
