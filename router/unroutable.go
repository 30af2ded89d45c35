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
	// maxUnroutableSamples is how many kinds of unroutable message an exchange remembers on one node.
	maxUnroutableSamples = 10
	// maxSampleHeaderBytes is the most that one keeps of its headers.
	maxSampleHeaderBytes = 2 << 10
)

// A UnroutableSample is a sample of unroutable messages: those of one publisher with the same key and the same headers
// that routing read.
type UnroutableSample struct {
	Key            []byte
	Headers        []byte // an encoded field table
	HeadersOmitted bool   // for their size
	Returned       bool   // they were mandatory
	Publisher      incident.Client
	Count          uint64
	Last           time.Time
}

// unroutableSamples are those of one exchange, latest first.
type unroutableSamples struct {
	mu   sync.Mutex
	kept []UnroutableSample
}

// NoteUnroutable remembers a message for which Route found no queue. It routes it again to learn
// which headers counted, so that Route need not keep track. It keeps none of the message's bytes.
func (v *View) NoteUnroutable(vhost string, m *message.Message, p *message.Properties, returned bool, publisher incident.Client, now time.Time) {
	host := v.vhost(vhost)
	x := host.exchange(m.Exchange)
	if x == nil {
		return
	}
	next := UnroutableSample{Key: m.RoutingKey, Headers: v.headersRead(host, x, m, p), Returned: returned, Publisher: publisher, Last: now}
	if len(next.Headers) > maxSampleHeaderBytes {
		next.Headers, next.HeadersOmitted = nil, true
	}
	x.Counters.unroutable.note(&next)
}

func (x *Exchange) readsHeaders() bool {
	return x.settings.matchAs == headersType || x.settings.hasHashHeader
}

func (v *View) headersRead(host *vhost, x *Exchange, m *message.Message, p *message.Properties) []byte {
	if !p.Has(message.Headers) {
		return nil
	}
	copies, _ := CarbonCopies(p) // Route has accepted them
	w := v.walk(host, x, m.RoutingKey, copies, p, nil)
	defer w.release()
	if slices.ContainsFunc(w.seen.Items(), (*Exchange).readsHeaders) {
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
func (s *unroutableSamples) note(next *UnroutableSample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := 0
	for i < len(s.kept) && !s.kept[i].sameKind(next) {
		i++
	}
	count := uint64(1)
	switch {
	case i < len(s.kept):
		count += s.kept[i].Count
	case i < maxUnroutableSamples:
		s.kept = append(s.kept, UnroutableSample{})
	default:
		i--
	}
	key, headers := append(s.kept[i].Key[:0], next.Key...), append(s.kept[i].Headers[:0], next.Headers...)
	copy(s.kept[1:], s.kept[:i])
	s.kept[0] = UnroutableSample{key, headers, next.HeadersOmitted, next.Returned, next.Publisher, count, next.Last}
}

// sameKind ignores the port, since some publishers connect anew for each message.
func (s *UnroutableSample) sameKind(other *UnroutableSample) bool {
	a, b := &s.Publisher, &other.Publisher
	return bytes.Equal(s.Key, other.Key) && bytes.Equal(s.Headers, other.Headers) && s.HeadersOmitted == other.HeadersOmitted &&
		s.Returned == other.Returned && a.User == b.User && a.Name == b.Name && a.From.Addr() == b.From.Addr()
}

// UnroutableSamples returns what has lately been published to the exchange through this node and reached no queue, latest first.
func (x *Exchange) UnroutableSamples() []UnroutableSample {
	s := &x.Counters.unroutable
	s.mu.Lock()
	defer s.mu.Unlock()
	samples := slices.Clone(s.kept)
	for i, sample := range samples {
		samples[i].Key, samples[i].Headers = bytes.Clone(sample.Key), bytes.Clone(sample.Headers)
	}
	return samples
}
