package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

const (
	upstreamRoute = "parameters/federation-upstream"
	// upstreamPrefix starts the names of the upstreams by which Warren's queues pull from the source's.
	upstreamPrefix = workPrefix + "live."
	// maxNameBytes is what the names of one upstream's queues may take in its value.
	maxNameBytes = linkspec.MaxValueBytes / 2
)

var errStillLinked = errors.New("interrupted, and the links go on working: run the same command again to watch them and to finish")

// runLive makes each of Warren's queues pull from the source's for the consumers that have moved. When nothing uses
// the source any more, it removes those links and moves the rest as an ordinary run does.
func (p *Plan) runLive(ctx context.Context, out, status io.Writer) error {
	if streams := p.only((*queue).isStream); len(streams.queues) > 0 {
		if err := streams.moveMessages(ctx, out, status); err != nil {
			return err
		}
	}
	if err := p.setLinks(ctx, p.only((*queue).isLinkable).queues); err != nil {
		return fmt.Errorf("cannot link the brokers: %w", err)
	}
	fmt.Fprintf(out, "\nThe brokers are linked. Move the consumers to Warren, and then the publishers.\n")
	if p.watch(ctx, out, status); ctx.Err() != nil {
		return errStillLinked
	}
	if err := p.setLinks(ctx, nil); err != nil {
		return fmt.Errorf("cannot remove the links: %w", err)
	}
	fmt.Fprintf(out, "\nNothing has used the source for %v, so the links are removed.\n", p.QuietFor)

	config := p.Config
	config.Live, config.MessagesOnly = false, true
	rest, err := NewPlan(ctx, config)
	if err != nil {
		return err
	}
	rest.from.name, rest.to.name = p.from.name, p.to.name // or it would wait for this run's connections, as an earlier run's
	return rest.Run(ctx, out, status)
}

// only returns the plan for those of its queues that have no fault, and of which keep is true.
func (p *Plan) only(keep func(*queue) bool) *Plan {
	part := *p
	part.queues = slices.DeleteFunc(slices.Clone(p.queues), func(q *queue) bool { return q.fault != nil || !keep(q) })
	return &part
}

// isLinkable is false of a stream, which consuming does not empty, and of an auto-delete queue, which would go with its
// messages when the link stops pulling.
func (q *queue) isLinkable() bool { return !q.isStream() && !q.source.Is("auto_delete") }

// setLinks makes these queues, which are in order, the only linked ones in the plan's vhosts.
func (p *Plan) setLinks(ctx context.Context, queues []*queue) error {
	type upstream struct {
		URI         string   `json:"uri"`
		Queues      []string `json:"queues"`
		AsPublished bool     `json:"as-published"`
	}
	wanted := map[string]bool{}
	for _, inVhost := range byVhost(queues) {
		vhost := inVhost[0].vhost
		for i, names := range namesByUpstream(inVhost) {
			value := upstream{URI: p.linkURI(vhost), Queues: names, AsPublished: true}
			path := management.Path(upstreamRoute, vhost, upstreamPrefix+strconv.Itoa(i+1))
			if err := put(ctx, p.to, path, map[string]upstream{"value": value}); err != nil {
				return err
			}
			wanted[path] = true
		}
	}
	existing, err := p.to.list(ctx, upstreamRoute)
	for _, o := range existing {
		path := management.Path(upstreamRoute, o.Text("vhost"), o.Text("name"))
		if err == nil && strings.HasPrefix(o.Text("name"), upstreamPrefix) && slices.Contains(p.vhosts, o.Text("vhost")) && !wanted[path] {
			err = p.to.delete(ctx, path)
		}
	}
	return err
}

// namesByUpstream splits the queues' names into lists that each fit a parameter.
func namesByUpstream(queues []*queue) (lists [][]string) {
	room := 0
	for _, q := range queues {
		size := len(management.JSON(q.name)) + len(",")
		if size > room {
			lists, room = append(lists, nil), maxNameBytes
		}
		lists[len(lists)-1], room = append(lists[len(lists)-1], q.name), room-size
	}
	return lists
}

// linkURI is where Warren's nodes reach a vhost of the source.
func (p *Plan) linkURI(vhost string) string {
	uri := *p.linkBase
	uri.Path, uri.RawPath = "/"+vhost, "/"+url.PathEscape(vhost)
	return uri.String()
}

// checkLive refuses a live switch that cannot work, and settles the links' address.
func (p *Plan) checkLive() (err error) {
	if !p.to.isWarren() {
		return errors.New("--live needs Warren as the target: to go back to RabbitMQ, stop the applications and leave it out")
	}
	address := p.from.amqpURL
	if p.FromLink != "" {
		if address, err = p.from.withLogin(p.FromLink); err != nil {
			return fmt.Errorf("--from-link: %w", err)
		}
	}
	p.linkBase, err = url.Parse(address)
	return err
}

// addLiveWarnings notes what a queue's applications must heed while both brokers serve.
func (p *Plan) addLiveWarnings(q *queue) {
	switch {
	case q.fault != nil:
	case q.isStream():
		p.note("%s is a stream, which each run copies and no link follows: stop its publishers, run this again, and then move them with its consumers", q)
	case !q.isLinkable():
		p.note("%s is auto-delete, and is not linked: move its consumers together with its publishers", q)
	case q.shards != nil:
		p.note("%s is linked as it is, though its keys are placed otherwise in Warren: to keep each key's order, let it empty before its publishers move", q)
	}
	if q.fault == nil && q.settings.Expires != router.Unlimited {
		p.note("%s expires after %v without use, which this command prevents on both sides only while it runs", q, q.settings.Expires)
	}
}
