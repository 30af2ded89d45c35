package rabbitconf

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// assumedFounders is how many nodes found a cluster under DNS discovery, if no key tells.
const assumedFounders = 3

// hostOf returns the host in a name such as rabbit@mq1, or "".
func hostOf(node string) string {
	_, host, _ := strings.Cut(node, "@")
	return host
}

// nodeName names the node by the host in its Erlang name, which is also how warren ctl reads rabbit@mq1.
func nodeName(t *translation) {
	t.pass("cluster_name", "cluster-name")
	switch e := t.variable("NODENAME"); {
	case e == nil:
	case hostOf(e.value) == "" || hostOf(e.value) == "localhost":
		t.ignore(e, "it has no host that would tell this node from others, so the node keeps the name of its machine")
	default:
		t.set(e, "name", hostOf(e.value))
	}
}

func peerDiscovery(t *translation) {
	backend := t.take("cluster_formation.peer_discovery_backend")
	nodes := t.takeList("cluster_formation.classic_config.nodes")
	name, size := t.take("cluster_formation.dns.hostname"), t.take("cluster_formation.target_cluster_size_hint")
	kind := "classic_config"
	if backend != nil {
		kind = strings.TrimPrefix(backend.value, "rabbit_peer_discovery_")
	}
	isClassic := kind == "classic_config" || kind == "classic" || kind == "config"
	switch {
	case isClassic && len(nodes) == 0:
		if name != nil {
			t.refuse(name, "it needs cluster_formation.peer_discovery_backend = dns")
		}
		if cookie := cmp.Or(t.cookie, t.variable("ERLANG_COOKIE")); cookie != nil && !t.owns("cluster-secret") {
			t.ignore(cookie, "no peer discovery is set, so the node stands alone. For others to join it, set WARREN_CLUSTER_SECRET")
		}
		return
	case t.owns("join"):
		t.ignore(cmp.Or(backend, cmp.Or(nodes...)), "Warren's own setting join wins")
	case isClassic && len(nodes) == 1 && t.isAmong([]string{hostOf(nodes[0].value)}) && !t.hasCookie():
		return // a cluster of one needs no secret
	case isClassic:
		t.listedPeers(nodes)
	case kind == "dns" && name == nil:
		t.refuse(backend, "it needs cluster_formation.dns.hostname")
	case kind == "dns":
		t.peersInDNS(name, size)
	default:
		t.refuse(backend, "Warren finds peers by classic_config or dns: set WARREN_JOIN to a DNS name of the nodes, and WARREN_BOOTSTRAP_EXPECT to their number")
		return
	}
	t.clusterSecret(cmp.Or(backend, cmp.Or(nodes...)))
}

const interfaceKey = "distribution.listener.interface"

// peerInterface confines the ports for peers. It never takes those of a node that stands alone off loopback.
func peerInterface(t *translation) {
	e := t.take(interfaceKey)
	if e == nil {
		return
	}
	switch _, err := netip.ParseAddr(e.value); {
	case err != nil:
		t.mustBe(e, "an IP address")
	case t.isSet("join", "cluster-secret"):
		t.set(e, "rpc-addr", net.JoinHostPort(e.value, t.RPCPort))
		t.set(e, "gossip-addr", net.JoinHostPort(e.value, t.GossipPort))
	default:
		t.ignore(e, "the node stands alone, so by default its ports for peers are on loopback")
	}
}

// listedPeers makes the listed nodes the founders. Any other only joins, so that it cannot found a second cluster.
func (t *translation) listedPeers(nodes []*entry) {
	var names, hosts []string
	for _, e := range nodes {
		switch host := hostOf(e.value); {
		case host == "" || strings.ContainsAny(host, `,:"' `):
			t.refuse(e, "it must be a node's name, such as rabbit@mq1")
		case slices.Contains(names, e.value):
		case slices.Contains(hosts, host):
			t.refuse(e, "nodes on one host need ports of their own: set WARREN_JOIN, WARREN_GOSSIP_ADDR and WARREN_RPC_ADDR")
		default:
			names, hosts = append(names, e.value), append(hosts, host)
		}
	}
	t.set(nodes[0], "join", strings.Join(hosts, ","))
	switch {
	case t.owns("bootstrap-expect", "founders"):
	case t.isAmong(hosts):
		t.set(nodes[0], "bootstrap-expect", format(len(hosts)))
	default:
		t.warn(nodes[0], "this node is not in the list, so it only joins a cluster that the listed nodes have founded. "+
			"If it is one of them, give it their host name or RABBITMQ_NODENAME")
	}
}

// isAmong takes mq1 and mq1.example.com for the same host, unless RABBITMQ_NODENAME says which it is.
func (t *translation) isAmong(hosts []string) bool {
	if e := t.variable("NODENAME"); e != nil && hostOf(e.value) != "" {
		return slices.Contains(hosts, hostOf(e.value))
	}
	self := strings.ToLower(t.Hostname) + "."
	return slices.ContainsFunc(hosts, func(host string) bool {
		host = strings.ToLower(host) + "."
		return strings.HasPrefix(host, self) || strings.HasPrefix(self, host) || host == "localhost."
	})
}

// peersInDNS needs a number of founders: a node that saw only itself in DNS could otherwise found a cluster of its own.
func (t *translation) peersInDNS(name, size *entry) {
	t.set(name, "join", t.text(name))
	switch {
	case size != nil:
		t.set(size, "bootstrap-expect", format(t.integer(size, 1, 1000)), "founders")
	case !t.owns("bootstrap-expect", "founders"):
		t.set(name, "bootstrap-expect", format(assumedFounders))
		t.warn(name, "a new cluster waits for exactly %d nodes: for another number, set cluster_formation.target_cluster_size_hint", assumedFounders)
	}
}

func (t *translation) hasCookie() bool {
	return t.cookie != nil || t.variable("ERLANG_COOKIE") != nil || slices.ContainsFunc(t.CookieFiles, exists)
}

// clusterSecret takes Erlang's cookie, which lets a node into a cluster just as the secret does.
func (t *translation) clusterSecret(discovery *entry) {
	if t.owns("cluster-secret") {
		return
	}
	if cookie := cmp.Or(t.cookie, t.variable("ERLANG_COOKIE")); cookie != nil {
		t.set(cookie, "cluster-secret", cookie.value)
		return
	}
	for _, path := range t.CookieFiles {
		if exists(path) {
			if text, ok := t.readText(path); ok {
				t.setText(&entry{Source: Source{Place: path}, value: strings.TrimSpace(text)}, "cluster-secret")
			}
			return
		}
	}
	t.refuse(discovery, "the nodes need a secret in common: set WARREN_CLUSTER_SECRET or RABBITMQ_ERLANG_COOKIE, or mount %s/.erlang.cookie", Home)
}
