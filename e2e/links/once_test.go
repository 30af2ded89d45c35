//go:build links && unix

package links

import (
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var faultsFor = flag.Duration("faults-for", 0, "after each fault has had its turn, go on with random ones for this long")

// A loadedShovel carries a publisher's messages between queues that have its name.
type loadedShovel struct {
	name      string
	home      *site // runs it
	publisher *publisher
}

// twoSites has a shovel that pushes from one to the other, and one that pulls, each over a line of its own.
type twoSites struct {
	from, to *site
	lines    []*proxy
	shovels  []*loadedShovel
}

// A fault returns when it is over, and both shovels have carried messages again.
type fault struct {
	name   string
	inject func()
}

func (f fault) run(t *testing.T) {
	start := time.Now()
	f.inject()
	t.Logf("%s took %v", f.name, time.Since(start).Round(100*time.Millisecond))
}

func TestAShovelBetweenWarrensCarriesEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	s := &twoSites{from: warrenSite(t, 3), to: warrenSite(t, 3)}
	s.addShovel("push", s.from, s.to, "src-uri", "dest-uri")
	s.addShovel("pull", s.to, s.from, "dest-uri", "src-uri")
	s.awaitArrivals()

	var faults []fault
	for _, shovel := range s.shovels {
		faults = append(faults,
			fault{"killing the node of " + shovel.name, func() { s.kill(shovel.node()) }},
			fault{"killing it behind a cut", func() { s.killBehindCut(shovel.node()) }},
			fault{"freezing it", func() { s.freeze(shovel.node()) }},
		)
	}
	faults = append(faults,
		fault{"breaking the lines", s.breakLines},
		fault{"killing a node on each side", func() { s.kill(s.from.cluster.Nodes[rand.N(3)], s.to.cluster.Nodes[rand.N(3)]) }},
	)
	for _, f := range faults {
		f.run(t)
	}
	for end := time.Now().Add(*faultsFor); time.Now().Before(end); {
		faults[rand.N(len(faults))].run(t)
	}

	for _, shovel := range s.shovels {
		shovel.publisher.stop()
	}
	for _, shovel := range s.shovels {
		s.checkArrivals(shovel)
	}
	repeatsDropped := s.repeatsDropped()
	t.Logf("the destinations dropped %d repeats", repeatsDropped)
	s.to.True(repeatsDropped > 0, "no fault made a shovel send a message twice")
}

func (s *twoSites) addShovel(name string, home, far *site, homeKey, farKey string) {
	// A single redelivery would take a message past this limit, if it counted.
	s.from.Chan(0).NamedQueue(name, Table{"x-delivery-limit": 0})
	s.to.Chan(0).NamedQueue(name, nil)
	line := newProxy(home.T, far.amqpAddresses...)
	var uris []string
	for _, address := range line.addresses {
		uris = append(uris, far.uriAt(address)+"?connection_timeout=1000&heartbeat=1")
	}
	home.putParameter("shovel", name, Table{homeKey: "amqp://", farKey: uris, "src-queue": name, "dest-queue": name, "reconnect-delay": 1})
	s.lines = append(s.lines, line)
	s.shovels = append(s.shovels, &loadedShovel{name, home, s.from.publish("", name, 0)})
}

// node waits until the shovel runs, and says where.
func (l *loadedShovel) node() *testcluster.Node {
	var status struct{ Node, State string }
	l.home.await(l.name+" runs", func() bool {
		return l.home.try(http.MethodGet, l.home.path("shovels/vhost", l.name), nil, &status) == http.StatusOK && status.State == "running"
	})
	nodes := l.home.cluster.Nodes
	i := slices.IndexFunc(nodes, func(n *testcluster.Node) bool { return n.Name == status.Node })
	l.home.True(i >= 0, "%s runs on the unknown node %q", l.name, status.Node)
	return nodes[i]
}

// arrived counts the messages in a shovel's destination, or is -1 if the node does not say.
func (s *twoSites) arrived(shovel *loadedShovel, n *testcluster.Node) int {
	conn, err := s.to.DialAs(slices.Index(s.to.cluster.Nodes, n), "guest", "guest", "/")
	if err != nil {
		return -1
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return -1
	}
	q, err := ch.QueueDeclarePassive(shovel.name, true, false, false, false, nil)
	if err != nil {
		return -1
	}
	return q.Messages
}

// awaitArrivals waits until each shovel has carried some messages that are confirmed from now on. It asks no node that is away.
func (s *twoSites) awaitArrivals(away ...*testcluster.Node) {
	s.to.Helper()
	asked := s.to.cluster.Nodes[slices.IndexFunc(s.to.cluster.Nodes, func(n *testcluster.Node) bool { return !slices.Contains(away, n) })]
	for _, shovel := range s.shovels {
		target := len(shovel.publisher.confirmed()) + 4*burst
		s.to.await(shovel.name+" carries messages", func() bool { return s.arrived(shovel, asked) >= target })
	}
}

func (s *twoSites) awaitBacklog() {
	for _, shovel := range s.shovels {
		s.from.awaitConfirms(shovel.publisher, 4*burst)
	}
}

func (s *twoSites) kill(nodes ...*testcluster.Node) {
	for _, n := range nodes {
		n.Kill()
	}
	s.awaitArrivals(nodes...)
	for _, n := range nodes {
		n.Start()
	}
}

// killBehindCut lets what a dead attempt had sent arrive late, when the next has begun.
func (s *twoSites) killBehindCut(n *testcluster.Node) {
	for _, line := range s.lines {
		line.cut()
	}
	s.awaitBacklog()
	n.Kill()
	s.awaitBacklog()
	for _, line := range s.lines {
		line.heal()
	}
	s.awaitArrivals(n)
	n.Start()
}

// freeze leaves an attempt alive, to go on with what it had after another has overtaken it.
func (s *twoSites) freeze(n *testcluster.Node) {
	n.Freeze()
	s.awaitArrivals(n)
	n.Thaw()
	n.AwaitReady()
}

// breakLines loses what is on its way.
func (s *twoSites) breakLines() {
	for _, line := range s.lines {
		line.cut()
	}
	s.awaitBacklog()
	for _, line := range s.lines {
		line.reset(s.to.T)
		line.heal()
	}
	s.awaitArrivals()
}

// checkArrivals reads a destination once its source is empty.
func (s *twoSites) checkArrivals(shovel *loadedShovel) {
	confirmed := shovel.publisher.confirmed()
	s.from.await("the source of "+shovel.name+" is empty", func() bool {
		var page struct{ Counts map[string]int }
		return s.from.try(http.MethodGet, s.from.path("queues", shovel.name)+"/messages", nil, &page) == http.StatusOK &&
			len(page.Counts) > 0 && page.Counts["ready"]+page.Counts["unacked"]+page.Counts["retrying"] == 0
	})
	ch := s.to.Chan(0)
	received := make([]int, ch.Inspect(shovel.name).Messages)
	reader := ch.SubNoAck(shovel.name)
	for i := range received {
		var err error
		received[i], err = strconv.Atoi(string(reader.Next().Body))
		s.to.Must(err)
	}
	s.to.Equal(shovel.name+": lost", len(missing(confirmed, received)), 0)
	s.to.Equal(shovel.name+": repeats", repeats(received), 0)

	// A message whose publisher had no confirm may have reached the source late, from a node that was frozen.
	inOrder := slices.DeleteFunc(slices.Clone(received), func(number int) bool {
		_, found := slices.BinarySearchFunc(confirmed, number, func(c confirmation, number int) int { return c.number - number })
		return !found
	})
	s.to.True(slices.IsSorted(inOrder), "%s has changed the order", shovel.name)
	s.to.Logf("%s carried %d messages", shovel.name, len(received))
}

// repeatsDropped adds up what the destinations have counted. Each node shows the queues that it leads.
func (s *twoSites) repeatsDropped() (total int) {
	series := regexp.MustCompile(`(?m)^warren_queue_messages_dropped_total\{.*reason="duplicate".*\} (\S+)$`)
	for _, n := range s.to.cluster.Nodes {
		response, err := http.Get(n.APIURL() + "/metrics/detailed?family=warren_queues")
		s.to.Must(err)
		text, err := io.ReadAll(response.Body)
		s.to.Must(errors.Join(err, response.Body.Close()))
		for _, match := range series.FindAllStringSubmatch(string(text), -1) {
			count, err := strconv.ParseFloat(match[1], 64)
			s.to.Must(err)
			total += int(count)
		}
	}
	return total
}
