package admin_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestMetricsNameOnlyWhatTheCallerMaySee(t *testing.T) {
	n := start(t, broker.Config{MetricsAddr: "127.0.0.1:0"})
	for _, vhost := range []string{"shop", "payroll"} {
		n.guest.do("PUT /api/vhosts/"+vhost, "").is(201)
		n.guest.do("PUT /api/queues/"+vhost+"/"+vhost+"-jobs", `{"durable":true}`).is(201)
		n.guest.do("POST /api/exchanges/"+vhost+"/amq.default/publish", `{"routing_key":"`+vhost+`-jobs","payload":"m"}`).is(200)
	}
	n.guest.do("PUT /api/users/ann", `{"password":"secret","tags":"monitoring"}`).is(201)
	n.guest.do("PUT /api/users/app", `{"password":"secret","tags":""}`).is(201)
	n.guest.do("PUT /api/permissions/shop/ann", `{"configure":"","write":"","read":""}`).is(201)
	anonymous, ann := n.guest.as("", ""), n.guest.as("ann", "secret")
	scraper := anonymous
	scraper.base = "http://" + n.MetricsAddr()
	scraper.await("GET /metrics", "shop-jobs")
	scraper.await("GET /metrics", "payroll-jobs")
	omits := func(a answer, names ...string) {
		t.Helper()
		for _, name := range names {
			if strings.Contains(a.body, name) {
				t.Errorf("%s names %s", a.request, name)
			}
		}
	}

	omits(anonymous.do("GET /metrics", "").is(200).mentions("\nrabbitmq_queue_messages_ready 2\n"), "shop", "payroll")
	for _, path := range []string{"/metrics", "/metrics/per-object", "/metrics/detailed?family=warren_queues&family=warren_exchanges"} {
		request := "GET " + path
		if path != "/metrics" && anonymous.do(request, "").is(401).header.Get("WWW-Authenticate") == "" {
			t.Errorf("%s does not ask for a login", path)
		}
		n.guest.as("ann", "wrong").do(request, "").is(401)
		n.guest.as("app", "secret").do(request, "").is(401)
		omits(ann.do(request, "").is(200).mentions("shop-jobs"), "payroll")
		for _, seesAll := range []caller{n.guest, n.operator, scraper} {
			seesAll.do(request, "").is(200).mentions("shop-jobs").mentions("payroll-jobs")
		}
	}
}
