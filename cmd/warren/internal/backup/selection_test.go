package backup

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

type object = map[string]any

func (n *node) put(o object, route string, names ...string) {
	n.t.Helper()
	must(n.t, management.Put(n.t.Context(), n.api, management.Path(route, names...), o))
}

func (n *node) delete(route string, names ...string) {
	n.t.Helper()
	must(n.t, n.api.Call(n.t.Context(), http.MethodDelete, management.Path(route, names...)))
}

// restores checks all that a restore changes in the definitions, and returns its notes.
func (n *node) restores(a *Archive, o Options, changes ...string) string {
	n.t.Helper()
	report, err := a.Restore(n.t.Context(), n.api, o, new(Progress))
	must(n.t, err)
	var got []string
	for _, c := range report.Changes {
		got = append(got, fmt.Sprint(c.Action, " ", c.Kind, " ", c.Name))
	}
	slices.Sort(got)
	if !slices.Equal(got, changes) {
		n.t.Errorf("the restore of %+v has made the changes\n%q, want\n%q", o, got, changes)
	}
	return strings.Join(report.Notes, "\n")
}

func (n *node) refuses(a *Archive, o Options, complaint string) error {
	n.t.Helper()
	_, err := a.Restore(n.t.Context(), n.api, o, new(Progress))
	if err == nil || !strings.Contains(err.Error(), complaint) {
		n.t.Errorf("the restore of %+v ends with %v, want %q", o, err, complaint)
	}
	return err
}

func only(queues ...string) Options { return Options{Vhost: "/", Queues: queues} }

func TestOneQueueComesBackWithWhatItNeedsAndNoMore(t *testing.T) {
	t.Parallel()
	n := start(t)
	for _, exchange := range []string{"front", "shop", "dlx", "unrelated"} {
		must(t, n.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	}
	must(t, n.ExchangeBind("shop", "", "front", false, nil))
	for queue, exchange := range map[string]string{"orders": "shop", "audit": "shop", "dead": "dlx", "other": "dlx"} {
		must(t, n.QueueBind(n.declare(queue, nil), "", exchange, false, nil))
	}
	n.put(object{"pattern": "^orders$", "definition": object{"dead-letter-exchange": "dlx"}}, "policies", "/", "own")
	n.put(object{"pattern": "^other$", "definition": object{"max-length": 5}}, "policies", "/", "unrelated")
	n.put(object{"pattern": ".*", "apply-to": "queues", "definition": object{"max-length": 100}}, "operator-policies", "/", "wide")
	n.put(object{"password": "old", "tags": ""}, "users", "app")
	n.publish("front", "", "saved")
	archive := n.backup(nil)

	n.publish("", "audit", "later")
	n.put(object{"password": "new", "tags": ""}, "users", "app")
	for route, names := range map[string][]string{
		"queues": {"orders", "other"}, "exchanges": {"shop", "dlx", "unrelated"}, "policies": {"own", "unrelated"}, "operator-policies": {"wide"},
	} {
		for _, name := range names {
			n.delete(route, "/", name)
		}
	}
	changes := []string{
		"create binding dlx -> queue dead []", "create binding front -> exchange shop []", "create binding shop -> queue orders []",
		"create exchange dlx", "create exchange shop", "create operator policy wide for queue orders", "create policy own", "create queue orders",
	}
	n.restores(archive, Options{Vhost: "/", Queues: []string{"orders"}, DryRun: true}, changes...)
	if notes := n.restores(archive, only("orders"), changes...); !strings.Contains(notes, "would now apply to queue 'audit' too") {
		t.Errorf("the notes are %q", notes)
	}
	n.publish("front", "", "new")
	n.holds("orders", "saved", "new")
	n.holds("audit", "saved", "later")

	_ = n.refuses(archive, only("orders"), "--append")
	n.restores(archive, Options{Vhost: "/", Queues: []string{"orders"}, Append: true})
	n.holds("orders", "saved", "new", "saved")
	must(t, n.take("orders", "saved").Reject(false))
	n.awaitReady("dead")

	if err := n.refuses(archive, only(""), "has no queue ''"); !errors.Is(err, ErrNotInBackup) {
		t.Errorf("%v is not ErrNotInBackup", err)
	}
	_ = n.refuses(archive, Options{Vhost: "shop", Queues: []string{"orders"}}, "but one in vhost '/'")
	_ = n.refuses(archive, Options{Vhost: "shop"}, "has no vhost 'shop'")
}

func TestARestoreIntoALiveClusterDropsNoMessage(t *testing.T) {
	t.Parallel()
	n := start(t)
	n.publish("", n.declare("full", amqp.Table{"x-max-length": 1}), "saved")
	n.publish("", n.declare("heavy", amqp.Table{"x-max-length-bytes": 9}), "saved")
	n.publish("", n.declare("expires", nil), "saved")
	n.publish("", n.declare("differs", nil), "saved")
	archive := n.backup(nil)
	n.delete("queues", "/", "expires")
	n.put(object{"pattern": "expires", "definition": object{"message-ttl": 1}}, "policies", "/", "new")
	n.delete("queues", "/", "differs")
	n.declare("differs", amqp.Table{"x-max-length": 0})

	for _, queue := range []string{"full", "heavy"} {
		_ = n.refuses(archive, Options{Vhost: "/", Queues: []string{queue}, Append: true}, "past its length limit")
	}
	_ = n.refuses(archive, only("expires"), "could drop the restored messages")
	_ = n.refuses(archive, only("differs"), "x-max-length")
}

func TestOneVhostComesBackWithItsPermissions(t *testing.T) {
	t.Parallel()
	n := start(t)
	n.put(object{}, "vhosts", "shop")
	n.put(object{"value": 10}, "vhost-limits", "shop", "max-queues")
	for _, user := range []string{"app", "left"} {
		n.put(object{"password": "p", "tags": ""}, "users", user)
	}
	for _, user := range []string{"app", "left", "guest"} {
		n.put(object{"configure": ".*", "write": ".*", "read": ".*"}, "permissions", "shop", user)
	}
	n.put(object{"pattern": ".*", "definition": object{"max-length": 5}}, "policies", "shop", "all")
	conn, err := amqp.DialConfig("amqp://guest:guest@"+n.conn.RemoteAddr().String(), amqp.Config{Vhost: "shop"})
	must(t, err)
	shop := &node{t: t}
	shop.Channel, err = conn.Channel()
	must(t, errors.Join(err, shop.Confirm(false)))
	must(t, shop.QueueBind(shop.declare("orders", nil), "", "amq.fanout", false, nil))
	shop.publish("amq.fanout", "", "saved")
	must(t, conn.Close())
	n.publish("", n.declare("elsewhere", nil), "saved")
	archive := n.backup(nil)

	n.delete("vhosts", "shop")
	n.delete("users", "left")
	n.delete("queues", "/", "elsewhere")
	notes := n.restores(archive, Options{Vhost: "shop"}, "create binding amq.fanout -> queue orders []", "create permission app",
		"create permission guest", "create policy all", "create queue orders", "create vhost limits limits", "create vhost shop")
	q, err := management.Get[struct{ Messages int }](t.Context(), n.api, management.Path("queues", "shop", "orders"))
	if err != nil || q.Messages != 1 || !strings.Contains(notes, "permission 'left' in vhost 'shop' is left out") {
		t.Errorf("the queue has %d messages (%v), and the notes are %q", q.Messages, err, notes)
	}
}

func TestAQueuesPreparedMessagesFollowTheLiveDecisions(t *testing.T) {
	t.Parallel()
	n := start(t)
	n.declare("orders", nil)
	for _, id := range []string{"committed", "rolled back"} {
		n.publishWith("", "orders", id, amqp.Table{"x-prepare": id})
	}
	archive := n.backup(nil)
	n.publish("amq.warren.commit", "committed", "")
	n.publish("amq.warren.rollback", "rolled back", "")
	n.delete("queues", "/", "orders")
	n.restores(archive, only("orders"), "create queue orders")
	n.holds("orders", "committed")
}

func TestAPolicyThatIsGoneDropsNothingFromALiveQueue(t *testing.T) {
	t.Parallel()
	n := start(t)
	limits := object{"max-length": 1, "max-length-bytes": 1, "message-ttl": 1, "expires": 600_000, "delivery-limit": 1}
	for key, limit := range limits {
		n.declare(key, nil)
		n.put(object{"pattern": "^(" + key + "|gone)$", "priority": len(key), "definition": object{key: limit}}, "policies", "/", key)
	}
	n.declare("gone", nil)
	n.declare("capped", nil)
	n.put(object{"pattern": "capped", "apply-to": "queues", "definition": object{"max-length": 1}}, "operator-policies", "/", "cap")
	archive := n.backup(nil)
	n.delete("queues", "/", "gone")
	n.delete("operator-policies", "/", "cap")
	for key := range limits {
		n.delete("policies", "/", key)
	}
	backlogs := append(slices.Collect(maps.Keys(limits)), "capped")
	for _, queue := range backlogs {
		n.publish("", queue, "1")
		n.publish("", queue, "2")
	}

	_ = n.refuses(archive, Options{}, "could drop the messages that it holds")
	n.restores(archive, Options{Vhost: "/", Queues: []string{"max-length"}, Append: true})
	notes := n.restores(archive, Options{Vhost: "/"}, "create policy max-length-bytes for queue gone", "create queue gone")
	for _, queue := range backlogs {
		n.holds(queue, "1", "2")
		if !strings.Contains(notes, "does not come back for queue '"+queue+"'") {
			t.Errorf("the notes lack %s: %q", queue, notes)
		}
	}
}

func TestARevokedPermissionStaysRevoked(t *testing.T) {
	t.Parallel()
	n := start(t)
	n.put(object{"password": "p", "tags": ""}, "users", "app")
	n.put(object{"configure": ".*", "write": ".*", "read": ".*"}, "permissions", "/", "app")
	archive := n.backup(nil)
	n.delete("permissions", "/", "app")
	if notes := n.restores(archive, Options{Vhost: "/"}); !strings.Contains(notes, "permission 'app' in vhost '/' is left out") {
		t.Errorf("the notes are %q", notes)
	}
}

// interrupts runs a restore that is cut off when it sends its first messages.
func (n *node) interrupts(a *Archive, o Options) {
	forward := httputil.NewSingleHostReverseProxy(n.api.URL())
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/backup") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	api, err := management.Remote("http://guest:guest@" + proxy.Listener.Addr().String())
	must(n.t, err)
	_ = (&node{t: n.t, api: api}).refuses(a, o, "before you try again")
}

func TestRoutesComeAfterTheMessages(t *testing.T) {
	t.Parallel()
	n := start(t)
	for _, exchange := range []string{"shop", "dlx"} {
		must(t, n.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	}
	must(t, n.QueueBind(n.declare("dead", nil), "", "dlx", false, nil))
	n.declare("orders", amqp.Table{"x-dead-letter-exchange": "dlx", "x-dead-letter-strategy": "at-most-once"})
	for _, exchange := range []string{"shop", "amq.fanout"} {
		must(t, n.QueueBind("orders", "", exchange, false, nil))
	}
	n.publish("shop", "", "saved")
	archive := n.backup(nil)
	n.delete("queues", "/", "orders")
	n.delete("exchanges", "/", "shop")
	n.delete("exchanges", "/", "dlx")

	n.interrupts(archive, only("orders"))
	n.publish("amq.fanout", "", "overtakes")
	n.holds("orders")
	n.publish("dlx", "", "dead letter")
	n.holds("dead", "dead letter")
	if code := n.refusal("shop", ""); code != amqp.NotFound {
		t.Errorf("an exchange that has no bindings yet answers %d", code)
	}
	n.restores(archive, only("orders"), "create binding amq.fanout -> queue orders []", "create binding shop -> queue orders []", "create exchange shop")
	n.publish("shop", "", "new")
	n.holds("orders", "saved", "new")
}
