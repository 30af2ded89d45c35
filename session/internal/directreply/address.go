package directreply

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/warrenmq/warren/cluster"
)

const (
	// Queue is the name that a requester consumes from and puts in reply-to.
	Queue = "amq.rabbitmq.reply-to"
	// Prefix starts the address that a responder sees in its place.
	Prefix = Queue + "."
)

// An address is all that it takes to reach a requester, so that direct replies need no queue and no
// metadata.
type address struct {
	node        cluster.NodeID
	incarnation uint64
	token       [2]uint64 // random, so that only those who were sent a request can reply
}

func newAddress(node *cluster.Node) address {
	var token [16]byte
	_, _ = rand.Read(token[:]) // it never fails
	return address{node.ID(), node.Incarnation(), [2]uint64{binary.BigEndian.Uint64(token[:]), binary.BigEndian.Uint64(token[8:])}}
}

func (a address) String() string {
	var data []byte
	for _, n := range [...]uint64{uint64(a.node), a.incarnation, a.token[0], a.token[1]} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	return Prefix + base64.RawURLEncoding.EncodeToString(data)
}

func parseAddress(name string) (address, bool) {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(name, Prefix))
	if err != nil || len(data) != 32 {
		return address{}, false
	}
	word := func(i int) uint64 { return binary.BigEndian.Uint64(data[8*i:]) }
	return address{cluster.NodeID(word(0)), word(1), [2]uint64{word(2), word(3)}}, true
}
