package router

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// keptStrays is how many kinds of unroutable message an exchange remembers on one node.
	keptStrays = 10
	// maxStrayHeaderBytes is the most that one keeps of its headers.
	maxStrayHeaderBytes = 2 << 10
)

// A Stray stands for the messages of one publisher that reached no queue, and were alike in all that routing read.
type Stray struct {
	Key            []byte
	Headers        []byte // an encoded field table
	HeadersOmitted bool   // for their size
	Publisher      incident.Client
	Count          uint64
	Last           time.Time
}

// strays are an exchange's, latest first.
type strays struct {
	mu   sync.Mutex
	kept []Stray
}

// NoteUnroutable remembers a message for which Route found no queue. It routes it again to learn
// which headers counted, so that Route need not keep track. It keeps none of the message's bytes.
func (v *View) NoteUnroutable(vhost string, m *message.Message, p *message.Properties, publisher incident.Client, now time.Time) {
	host := v.vhost(vhost)
	x := host.exchange(m.Exchange)
	if x == nil {
		return
	}
	next := Stray{Key: m.RoutingKey, Headers: v.headersRead(host, x, m, p), Publisher: publisher, Last: now}
	if len(next.Headers) > maxStrayHeaderBytes {
		next.Headers, next.HeadersOmitted = nil, true
	}
	x.Counters.strays.note(&next)
}

func (v *View) headersRead(host *vhost, x *Exchange, m *message.Message, p *message.Properties) []byte {
	if !p.Has(message.Headers) {
		return nil
	}
	copies, _ := CarbonCopies(p) // Route has accepted them
	w := v.walk(host, x, m.RoutingKey, copies, p, nil)
	defer w.release()
	if slices.ContainsFunc(w.seen.Items(), func(x *Exchange) bool { return x.settings.matchAs == headersType || x.settings.hasHashHeader }) {
		return p.Get(message.Headers)
	}
	var read field.Table
	for _, name := range copyHeaders {
		if value, found := p.Header(name); found {
			read = append(read, field.Entry{Name: name, Value: value})
		}
	}
	return read.Append(nil)
}

// note lets a new kind take over the buffers of the oldest, so that a flood allocates nothing.
func (s *strays) note(next *Stray) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := 0
	for i < len(s.kept) && !s.kept[i].like(next) {
		i++
	}
	count := uint64(1)
	switch {
	case i < len(s.kept):
		count += s.kept[i].Count
	case i < keptStrays:
		s.kept = append(s.kept, Stray{})
	default:
		i--
	}
	key, headers := append(s.kept[i].Key[:0], next.Key...), append(s.kept[i].Headers[:0], next.Headers...)
	copy(s.kept[1:], s.kept[:i])
	s.kept[0] = Stray{key, headers, next.HeadersOmitted, next.Publisher, count, next.Last}
}

// like overlooks the port, since some publishers connect anew for each message.
func (s *Stray) like(other *Stray) bool {
	a, b := &s.Publisher, &other.Publisher
	return bytes.Equal(s.Key, other.Key) && bytes.Equal(s.Headers, other.Headers) && s.HeadersOmitted == other.HeadersOmitted &&
		a.User == b.User && a.Name == b.Name && a.From.Addr() == b.From.Addr()
}

// Strays returns what has lately been published to the exchange through this node and reached no queue, latest first.
func (x *Exchange) Strays() []Stray {
	s := &x.Counters.strays
	s.mu.Lock()
	defer s.mu.Unlock()
	strays := slices.Clone(s.kept)
	for i, stray := range strays {
		strays[i].Key, strays[i].Headers = bytes.Clone(stray.Key), bytes.Clone(stray.Headers)
	}
	return strays
}
