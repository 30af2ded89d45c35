package match

import (
	"hash/fnv"
	"math"
	"math/bits"
	"strconv"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/tree"
)

// ConsistentHash sends a message to one destination, with a chance in
// proportion to the weight that is its binding key.
//
// It uses weighted rendezvous hashing: each destination gets a score from the
// hashed value and its own name, and the best score wins. So a binding that comes
// or goes moves only the values that it wins, and unlike points on a ring, a
// weight costs nothing however large. Of several bindings to one destination,
// the heaviest counts.
//
// The arithmetic is a stored format in all but name: changing it would move
// every value to another queue. It uses integers alone, since floating point
// rounds differently from one processor to the next.
type ConsistentHash struct {
	hashed   func(*Query) []byte
	byWeight tree.Map[uint64, tree.Map[string, *candidate]]
}

type candidate struct {
	seed  uint64
	group *Group // one destination
}

var hashProperties = map[string]message.Property{
	"correlation_id": message.CorrelationID,
	"message_id":     message.MessageID,
	"timestamp":      message.Timestamp,
}

// HashKey returns an empty table that hashes the routing key. CC and BCC play no part.
func HashKey() ConsistentHash {
	return ConsistentHash{hashed: func(q *Query) []byte { return q.Keys[0] }}
}

// HashProperty returns an empty table that hashes correlation_id, message_id or timestamp.
func HashProperty(name string) ConsistentHash {
	property := hashProperties[name]
	return ConsistentHash{hashed: func(q *Query) []byte { return q.Properties.Get(property) }}
}

// HashHeader returns an empty table that hashes a header. Messages without it all go the same way.
func HashHeader(name string) ConsistentHash {
	return ConsistentHash{hashed: func(q *Query) []byte {
		value, _ := q.Properties.Header(name)
		q.encoded = field.Table{{Value: value}}.Canonical().Append(q.encoded[:0])
		return q.encoded
	}}
}

func weightOf(key string) (uint64, error) {
	weight, err := strconv.ParseInt(key, 10, 64)
	if err != nil {
		return 0, fault.Errorf(fault.PreconditionFailed, "The binding key must be an integer: <<%q>>", key)
	}
	if weight <= 0 {
		return 0, fault.Errorf(fault.PreconditionFailed, "The binding key must be greater than 0")
	}
	return uint64(weight), nil
}

// Check implements Table.
func (ConsistentHash) Check(b Binding) error {
	_, err := weightOf(b.Key)
	return err
}

// Update implements Table.
func (c ConsistentHash) Update(b Binding, change Change) Table {
	weight, _ := weightOf(b.Key) // it has passed Check
	// The name, not the ID, so that a queue that is declared again gets its values back.
	name := "q" + b.Destination
	if b.Queue == 0 {
		name = "e" + b.Destination
	}
	peers := c.byWeight.Get(weight)
	var group *Group
	if old := peers.Get(name); old != nil {
		group = old.group
	}
	group = group.update(b, change)
	if group != nil {
		peers = peers.With(name, &candidate{digest([]byte(name)), group})
	} else {
		peers = peers.Without(name)
	}
	if peers.Len() > 0 {
		c.byWeight = c.byWeight.With(weight, peers)
	} else {
		c.byWeight = c.byWeight.Without(weight)
	}
	return c
}

// Match implements Table. Scores become waiting times, exponentially distributed
// with the weight as their rate, and the shortest wins. Among equal weights
// that is simply the highest score, so few logarithms are needed.
func (c ConsistentHash) Match(q *Query) {
	value := digest(c.hashed(q))
	var winner *Group
	var winnerWait, winnerWeight uint64
	for weight, peers := range c.byWeight.All {
		group, score := highestScore(peers, value)
		var wait uint64
		if c.byWeight.Len() > 1 {
			wait = negativeLog(score)
		}
		if winner == nil || lessRatio(wait, weight, winnerWait, winnerWeight) {
			winner, winnerWait, winnerWeight = group, wait, weight
		}
	}
	q.reach(winner)
}

func highestScore(peers tree.Map[string, *candidate], value uint64) (winner *Group, highest uint64) {
	for _, c := range peers.All {
		if score := mix(c.seed + value); score >= highest {
			winner, highest = c.group, score
		}
	}
	return winner, highest
}

func digest(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // a hash never fails
	return mix(h.Sum64())
}

// mix is the finalizer of SplitMix64: every input bit affects every output bit.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// negativeLog returns -log2(score / 2^64) with 32 bits after the point. Squaring
// a number in [1, 2) doubles its logarithm, which yields one bit at a time.
func negativeLog(score uint64) uint64 {
	if score == 0 {
		return math.MaxUint64
	}
	zeros := bits.LeadingZeros64(score)
	mantissa, fraction := score<<zeros, uint64(0)
	for range 32 {
		square, _ := bits.Mul64(mantissa, mantissa)
		bit := square >> 63
		mantissa, fraction = square<<(1-bit), fraction<<1|bit
	}
	return uint64(zeros+1)<<32 - fraction
}

// lessRatio reports whether a/b < c/d, exactly.
func lessRatio(a, b, c, d uint64) bool {
	leftHigh, leftLow := bits.Mul64(a, d)
	rightHigh, rightLow := bits.Mul64(c, b)
	return leftHigh < rightHigh || leftHigh == rightHigh && leftLow < rightLow
}
