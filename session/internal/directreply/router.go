package amqp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/internal/replypb"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

const (
	// replyQueue is the name that a requester consumes from and puts in reply-to.
	replyQueue = "amq.rabbitmq.reply-to"
	// replyPrefix starts the address that a responder sees in its place.
	replyPrefix = replyQueue + "."

	// replyFormat is the first byte of a reply between nodes. The vhost and the message follow.
	replyFormat = 1
	// maxDirectBytes bounds the direct replies that wait for one connection. Further ones are dropped.
	maxDirectBytes = 16 << 20
	// findTimeout is how long a passive declare waits for the requester's node.
	findTimeout = 5 * time.Second
)

// An address is all that it takes to reach a requester, so that direct reply-to needs no queue and
// no metadata.
type address struct {
	Node  cluster.NodeID
	Run   uint64
	Token [2]uint64 // random, so that only those who were sent a request can reply
}

func (a address) String() string {
	var data []byte
	for _, n := range [...]uint64{uint64(a.Node), a.Run, a.Token[0], a.Token[1]} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	return replyPrefix + base64.RawURLEncoding.EncodeToString(data)
}

func parseAddress(name string) (address, bool) {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(name, replyPrefix))
	if err != nil || len(data) != 32 {
		return address{}, false
	}
	word := func(i int) uint64 { return binary.BigEndian.Uint64(data[8*i:]) }
	return address{cluster.NodeID(word(0)), word(1), [2]uint64{word(2), word(3)}}, true
}

// A switchboard carries direct replies to their requesters, at most once and in order.
type switchboard struct {
	replypb.UnimplementedDirectReplyServer
	node       *cluster.Node
	logger     *slog.Logger
	dropped    atomic.Uint64
	unreadable sync.Once

	mu         sync.RWMutex
	requesters map[string]*consumer // this node's, by address
}

func newSwitchboard(node *cluster.Node, logger *slog.Logger) *switchboard {
	s := &switchboard{node: node, logger: logger, requesters: map[string]*consumer{}}
	node.Peers.Handle(cluster.TopicReply, s.receive)
	replypb.RegisterDirectReplyServer(node.Peers, s)
	return s
}

// connect gives a consumer an address.
func (s *switchboard) connect(k *consumer) {
	var token [16]byte
	_, _ = rand.Read(token[:]) // it never fails
	words := [2]uint64{binary.BigEndian.Uint64(token[:]), binary.BigEndian.Uint64(token[8:])}
	k.address = address{s.node.ID(), s.node.Incarnation(), words}.String()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requesters[k.address] = k
}

func (s *switchboard) disconnect(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.requesters, address)
}

func (s *switchboard) requester(vhost, address string) *consumer {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if k := s.requesters[address]; k != nil && k.ch.conn.vhost == vhost {
		return k
	}
	return nil
}

// mayExist is false for an address that is malformed, or known to be from an earlier run of its node.
func (s *switchboard) mayExist(name string) (address, bool) {
	a, ok := parseAddress(name)
	return a, ok && s.node.Peers.Peer(a.Node).Incarnation <= a.Run
}

// send passes a copy of m on to the address in its routing key. It reports false if m certainly
// reaches nobody.
func (s *switchboard) send(vhost string, m *message.Message) bool {
	a, ok := s.mayExist(string(m.RoutingKey))
	switch {
	case !ok:
	case a.Node == s.node.ID():
		ok = s.deliver(vhost, clone(m))
	default:
		data := codec.AppendBytes(append(make([]byte, 0, len(vhost)+weight(m)), replyFormat), vhost)
		ok = s.node.Peers.Send(a.Node, cluster.TopicReply, a.Token[0], m.Append(data))
	}
	if !ok {
		s.dropped.Add(1)
	}
	return ok
}

// receive takes a reply from another node.
func (s *switchboard) receive(from cluster.NodeID, data []byte) {
	r := codec.NewReader(data)
	format, vhost := r.Byte(), r.Text()
	m, err := message.Decode(r.Rest())
	if format != replyFormat || r.Err() != nil || err != nil {
		s.unreadable.Do(func() {
			s.logger.Error("dropping direct replies that this node cannot read", "from", from, "format", format, "known_format", replyFormat)
		})
	} else if s.deliver(vhost, m) {
		return
	}
	s.dropped.Add(1)
}

func (s *switchboard) deliver(vhost string, m message.Message) bool {
	k := s.requester(vhost, string(m.RoutingKey))
	if k == nil {
		return false
	}
	o := &k.ch.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if k.stopped || o.directBytes >= maxDirectBytes {
		return false
	}
	o.directBytes += weight(&m)
	k.inbox.Push(quorum.Delivery{Message: m})
	k.list()
	return true
}

// inspect is the passive declare of an address. A requester that is out of reach counts as gone.
func (s *switchboard) inspect(ctx context.Context, vhost, name string) error {
	a, present := s.mayExist(name)
	if a.Node == s.node.ID() {
		present = s.requester(vhost, name) != nil
	} else if present {
		present = s.ask(ctx, a.Node, &replypb.FindRequest{Vhost: []byte(vhost), Address: name})
	}
	if !present {
		return reply.Errorf(reply.NotFound, "no queue '%s' in vhost '%s'", name, vhost)
	}
	return nil
}

func (s *switchboard) ask(ctx context.Context, node cluster.NodeID, request *replypb.FindRequest) bool {
	conn, err := s.node.Peers.Conn(node)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	response, err := replypb.NewDirectReplyClient(conn).Find(ctx, request)
	return err == nil && response.GetPresent()
}

// Find implements replypb.DirectReplyServer.
func (s *switchboard) Find(_ context.Context, request *replypb.FindRequest) (*replypb.FindResponse, error) {
	return &replypb.FindResponse{Present: s.requester(string(request.GetVhost()), request.GetAddress()) != nil}, nil
}

func (ch *channel) subscribeToReplies(k *consumer) error {
	if ch.replyAddress != "" {
		return reply.Errorf(reply.PreconditionFailed, "reply consumer already set")
	}
	if !k.noAck {
		return reply.Errorf(reply.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	ch.conn.server.replies.connect(k)
	ch.replyAddress = k.address
	return nil
}

func isDirectReply(m *message.Message) bool {
	return len(m.Exchange) == 0 && bytes.HasPrefix(m.RoutingKey, []byte(replyPrefix))
}

// publishReply sends a direct reply. Its confirm promises nothing, as in RabbitMQ.
func (ch *channel) publishReply(p *quorum.Publication, mandatory bool) error {
	if err := ch.conn.session.MayPublish(p); err != nil {
		return err
	}
	return ch.onCommit(&p.Message, func(m *message.Message) error {
		if !ch.conn.server.replies.send(ch.conn.vhost, m) && mandatory {
			return ch.giveBack(m)
		}
		ch.confirmAtOnce()
		return nil
	})
}
