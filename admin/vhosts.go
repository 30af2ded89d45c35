package admin

import (
	"cmp"
	"net/http"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

// vhostHandlers serve vhosts and their limits.
type vhostHandlers struct {
	stats  clusterStats
	router *router.Router
}

type vhost struct {
	Name string `json:"name"`
	vhostMetadata
	Metadata     vhostMetadata     `json:"metadata"`
	Tracing      bool              `json:"tracing"`
	ClusterState map[string]string `json:"cluster_state"`
	queueTotals
	octets
	MessageStats clientStats `json:"message_stats"`
}

func (v vhost) Key() (_, name string) { return "", v.Name }

type vhostMetadata struct {
	Description      string           `json:"description"`
	Tags             auth.Tags        `json:"tags"`
	DefaultQueueType router.QueueType `json:"default_queue_type"`
	Protected        bool             `json:"protected_from_deletion"`
}

func (h vhostHandlers) describe(c *call, question nodestats.Question) (vhosts []vhost) {
	answers, states := h.stats.collect(c, question), map[string]string{}
	for _, a := range answers {
		states[a.Member.Name] = "running"
		if a.Err != nil {
			states[a.Member.Name] = "nodedown"
		}
	}
	stopped := h.stats.countStopped()
	for _, v := range c.vhosts(monitoringScope) {
		metadata := vhostMetadata{v.Description, v.Tags, cmp.Or(v.DefaultQueueType, router.Classic), v.Protected}
		totals := answers.Totals(v.Name)
		vhosts = append(vhosts, vhost{
			Name: v.Name, vhostMetadata: metadata, Metadata: metadata, ClusterState: states,
			queueTotals: newQueueTotals(&totals, count(c.view.QueuesIn(v.Name)), stopped[v.Name]), MessageStats: newClientStats(&totals.Traffic),
			octets: newOctets(totals.BytesIn, totals.BytesOut),
		})
	}
	return vhosts
}

func (h vhostHandlers) list(c *call) error {
	return sendList(c, h.describe(c, nodestats.Question{Totals: true}))
}

func (h vhostHandlers) get(c *call) error {
	question, err := h.stats.withHistory(c, nodestats.Question{Totals: true, Vhost: c.param("vhost")})
	if err != nil {
		return err
	}
	return send(c, h.describe(c, question)[0])
}

func (h vhostHandlers) put(c *call) error {
	spec, err := read[struct {
		Description      *string           `json:"description"`
		Tags             auth.Tags         `json:"tags"`
		DefaultQueueType *router.QueueType `json:"default_queue_type"`
		Protected        *boolean          `json:"protected_from_deletion"`
		Tracing          boolean           `json:"tracing"`
	}](c)
	if err != nil {
		return err
	}
	if spec.Tracing {
		return notSupported("message tracing")(c)
	}
	return c.put(h.router.PutVhost(c.ctx, router.VhostChange{
		Name: c.vhost(), Description: spec.Description, Tags: spec.Tags, DefaultQueueType: spec.DefaultQueueType,
		Protected: (*bool)(spec.Protected), Creator: c.internalName(),
	}))
}

func (h vhostHandlers) delete(c *call) error {
	err := h.router.DeleteVhost(c.ctx, c.vhost())
	if fault.Is(err, fault.PreconditionFailed) {
		return fail(http.StatusPreconditionFailed, "%s", asFailure(err).Reason)
	}
	return c.done(err)
}

func (h vhostHandlers) protect(c *call) error {
	change := router.VhostChange{Name: c.vhost(), Protected: new(c.r.Method == http.MethodPost), MustExist: true}
	return c.put(h.router.PutVhost(c.ctx, change))
}

// start has nothing to do: a vhost runs on every node that does.
func (h vhostHandlers) start(c *call) error {
	for _, a := range h.stats.collector.Presence() {
		if a.Member.Name == c.name() && a.Err != nil {
			return unavailable("node '%s' is not running", c.name())
		} else if a.Member.Name == c.name() {
			return c.done(nil)
		}
	}
	return notFound("no node '%s'", c.name())
}
