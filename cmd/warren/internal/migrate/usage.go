package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router/linkspec"
)

// A usage is what still uses the source during a live switch.
type usage struct {
	clients  []client
	warnings []string
	// waiting and published show the work of a client that connects only for a moment, and of links that still pull.
	waiting   map[queueName]int64
	published int64
	// stale says that the source does not list the links yet. RabbitMQ's lists lag by seconds, so they may lack applications too.
	stale bool
}

// A client is an application's connection to the source.
type client struct {
	vhost, user, address, name string
	queues                     []string // that it consumes from
	publishes                  bool
}

func (c client) role() string {
	var roles []string
	if len(c.queues) > 0 {
		roles = append(roles, "consumes "+strings.Join(c.queues, ", "))
	}
	if c.publishes {
		roles = append(roles, "publishes")
	}
	return cmp.Or(strings.Join(roles, "; "), "idle")
}

// isQuietSince reports whether the source has no client, and has not changed since an earlier look.
func (u usage) isQuietSince(earlier usage) bool {
	return !u.stale && !earlier.stale && len(u.clients)+len(earlier.clients) == 0 &&
		u.published == earlier.published && maps.Equal(u.waiting, earlier.waiting)
}

// lists are the answers of both brokers from which a usage is worked out.
type lists struct {
	connections, channels, consumers, vhosts, queues []management.Object // the source's
	targetQueues, links                              []management.Object
}

func (p *Plan) readLists(ctx context.Context) (l lists, err error) {
	for _, request := range []struct {
		into  *[]management.Object
		from  *endpoint
		route string
	}{
		{&l.connections, p.from, "connections?columns=name,vhost,user,peer_host,peer_port,client_properties"},
		{&l.channels, p.from, "channels?columns=connection_details,message_stats.publish"},
		{&l.consumers, p.from, "consumers"},
		{&l.vhosts, p.from, "vhosts?columns=name,message_stats.publish"},
		{&l.queues, p.from, "queues?columns=vhost,name,messages,exclusive,auto_delete"},
		{&l.targetQueues, p.to, "queues?columns=vhost,name,messages_ready,consumers,exclusive,auto_delete"},
		{&l.links, p.to, "federation-links"},
	} {
		objects, err := request.from.list(ctx, request.route)
		if err != nil {
			return l, err
		}
		*request.into = slices.DeleteFunc(objects, func(o management.Object) bool {
			return o["vhost"] != nil && !slices.Contains(p.vhosts, o.Text("vhost"))
		})
	}
	return l, nil
}

func (p *Plan) usageIn(l lists) usage {
	u := usage{clients: clientsIn(l), waiting: map[queueName]int64{}}
	for _, vhost := range l.vhosts {
		if slices.Contains(p.vhosts, vhost.Text("name")) {
			u.published += number(vhost, "message_stats.publish")
		}
	}
	for _, o := range l.queues {
		name := queueName{o.Text("vhost"), o.Text("name")}
		i, planned := slices.BinarySearchFunc(p.queues, name, (*queue).compare)
		if !planned || !p.queues[i].takesEvents { // this command's own requests are events
			u.waiting[name] = number(o, "messages")
		}
		if !planned && !isTemporary(o) && !strings.HasPrefix(name.name, workPrefix) && !p.isMQTTState(name.name) {
			u.warn("%s is new at the source: run this command again to link it", name)
		}
	}
	u.warnOfWrongOrder(l.targetQueues)
	u.checkLinks(l)
	slices.Sort(u.warnings)
	u.warnings = slices.Compact(u.warnings)
	return u
}

func (u *usage) warn(format string, args ...any) {
	u.warnings = append(u.warnings, fmt.Sprintf(format, args...))
}

func isTemporary(q management.Object) bool { return q.Is("exclusive") || q.Is("auto_delete") }

func isLink(connection management.Object) bool {
	return strings.HasPrefix(connection.Text(connectionName), linkspec.ConnectionPrefix)
}

func clientsIn(l lists) []client {
	byConnection := map[string]*client{}
	for _, c := range l.connections {
		if !isLink(c) && !strings.HasPrefix(c.Text(connectionName), clientName) {
			byConnection[c.Text("name")] = &client{
				vhost: c.Text("vhost"), user: c.Text("user"), name: c.Text(connectionName),
				address: fmt.Sprintf("%s:%d", c.Text("peer_host"), number(c, "peer_port")),
			}
		}
	}
	for _, channel := range l.channels {
		if c := byConnection[channel.Text("connection_details.name")]; c != nil && number(channel, "message_stats.publish") > 0 {
			c.publishes = true
		}
	}
	for _, consumer := range l.consumers {
		if c := byConnection[consumer.Text("channel_details.connection_name")]; c != nil {
			c.queues = append(c.queues, consumer.Text("queue.name"))
		}
	}
	var clients []client
	for _, name := range slices.Sorted(maps.Keys(byConnection)) {
		c := *byConnection[name]
		slices.Sort(c.queues)
		c.queues = slices.Compact(c.queues)
		clients = append(clients, c)
	}
	return clients
}

// warnOfWrongOrder names the queues whose messages cannot reach their consumers, as links go one way and only between queues that last.
func (u *usage) warnOfWrongOrder(targetQueues []management.Object) {
	consumed, publishedTo := map[queueName]bool{}, map[string]bool{}
	for _, c := range u.clients {
		for _, name := range c.queues {
			consumed[queueName{c.vhost, name}] = true
		}
		publishedTo[c.vhost] = publishedTo[c.vhost] || c.publishes
	}
	for _, q := range targetQueues {
		name, consumers := queueName{q.Text("vhost"), q.Text("name")}, number(q, "consumers")
		switch {
		case consumed[name] && consumers == 0 && number(q, "messages_ready") > 0:
			u.warn("%s has messages in Warren, where they wait until its consumers have moved too", name)
		case isTemporary(q) && consumers > 0 && publishedTo[name.vhost]:
			u.warn("vhost '%s' has consumers of temporary queues in Warren, which get nothing from the publishers that are still at the source", name.vhost)
		}
	}
}

func (u *usage) checkLinks(l lists) {
	running, starting := false, false
	for _, link := range l.links {
		if !strings.HasPrefix(link.Text("upstream"), upstreamPrefix) {
			continue
		}
		running = running || link.Text("status") == "running"
		starting = starting || link.Text("status") == "starting"
		if reason := link.Text("error"); reason != "" {
			u.warn("a link of vhost '%s' does not work: %s (--from-link gives Warren's nodes another address)", link.Text("vhost"), reason)
		}
	}
	u.stale = (running || starting) && !slices.ContainsFunc(l.connections, isLink)
	if u.stale && running {
		u.warn("the source does not list the links yet, and this command waits for that. If it lasts, they lead to another broker: give --from-link")
	}
}
