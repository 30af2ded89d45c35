package admin

import (
	"net/http"

	"github.com/warrenmq/warren/admin/internal/metrics"
	"github.com/warrenmq/warren/internal/work"
)

// maxScrapes bounds the scrapes of one port that are being collected at once. One more gets 503.
const maxScrapes = 8

// scrape serves the metrics. On the public port, a series with a vhost's name is shown only to a user who
// may see that vhost's queues.
func (n *attachedNode) scrape(w http.ResponseWriter, r *http.Request, on *port) {
	c := newCall(w, r, n.capacities[on].answers)
	visible := metrics.AllVhosts
	if !on.trusted {
		var err error
		visible, err = n.visibleVhosts(c)
		if err != nil {
			sendFailure(w, r, err)
			return
		}
	}
	defer c.w.endWork()
	if !work.Offer(on.scrapes, struct{}{}) {
		http.Error(w, "too many scrapes are running already", http.StatusServiceUnavailable)
		return
	}
	c.w.hold(func() { <-on.scrapes })
	c.w.conn.MarkBusy() // if too many are, the scrape takes its chance
	n.metrics.Serve(c.w, r, visible)
}

// visibleVhosts lets a caller with no login have the node's totals. The other paths are all about names.
func (n *attachedNode) visibleVhosts(c *call) (visible func(vhost string) bool, err error) {
	if _, given := n.api.logins.credentialsOf(c.r); !given && c.r.URL.Path == "/metrics" && !n.api.logins.hasSession(c) {
		return metrics.NoVhost, nil
	}
	if !n.hasBooted() {
		return nil, unavailable("this node does not know its users yet")
	}
	err = n.api.logins.authenticate(c)
	c.view = n.api.router.View()
	return func(vhost string) bool { return c.may(contentsScope, vhost) }, err
}
