package history

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// ErrGone is what a Source returns for a body that has expired meanwhile, or of which no replica has a good copy.
// A search passes over it.
var ErrGone = errors.New("the log no longer holds it")

// A Source reads the log of one queue. What it returns must not be changed.
type Source interface {
	// Queue is that queue's ID.
	Queue() uint64
	Read(entry.ID) ([]byte, error)
}

// A Property is one that messages can be searched by.
type Property uint8

// The properties.
const (
	MessageID Property = iota
	CorrelationID
	properties
)

var propertyIDs = [properties]message.Property{message.MessageID, message.CorrelationID}

// A Term asks for the messages in which a property has a value, which is not empty.
type Term struct {
	Property Property
	Value    string
}

// Matches reports whether the message is one of those.
func (t Term) Matches(m *message.Message) bool {
	var p message.Properties
	return t.Property < properties && p.Parse(m.Properties) == nil && string(p.Get(propertyIDs[t.Property])) == t.Value
}

const hashBytes = 4

// hashOf is part of the format.
func hashOf(value []byte) uint32 { return uint32(xxhash.Sum64(value)) }

// A page is a chunk's journal, and an index of the messages that have ended in it. Each has its position there
// by the order of their ends.
type page struct {
	journal Journal
	hashes  [properties][]byte // one for each position, or none at all if no message has the property
	echoes  []uint64           // the positions of the copies that the queue had from its own past, in order
}

func (p *page) code(c *codec.Coder) {
	c.Bytes(&p.hashes[MessageID], &p.hashes[CorrelationID])
	codec.List(c, &p.echoes, func(position *uint64) { codec.Uint(c, position) })
	p.journal.Code(c)
}

// MakePage reads the messages that have ended in a chunk, and returns the body of its SealChunk.
func MakePage(c *Chunk, source Source) ([]byte, error) {
	p, err := index(c, source)
	if err != nil {
		return nil, err
	}
	out := codec.Encoder(make([]byte, 0, c.Journal.Size()+int(c.Messages)*hashBytes*int(properties)+256))
	p.code(out)
	return out.Encoded(), nil
}

// An ending is a message that has ended in a chunk.
type ending struct {
	id       entry.ID
	position uint64
}

// index reads the messages in the order of the log, so that it reads each entry once.
func index(c *Chunk, source Source) (*page, error) {
	p := &page{journal: c.Journal}
	endings := make([]ending, 0, min(c.Messages, fullMessages))
	if err := p.scanEnds(func(_ *Event, each ending) { endings = append(endings, each) }); err != nil {
		return nil, err
	}
	slices.SortFunc(endings, func(a, b ending) int { return cmp.Compare(a.id, b.id) })
	var parsed message.Properties
	for _, each := range endings {
		m, err := ReadMessage(source, each.id)
		if errors.Is(err, ErrGone) || err == nil && parsed.Parse(m.Properties) != nil {
			continue
		} else if err != nil {
			return nil, err
		}
		if m.Annotations != nil && m.Annotations.RewoundInto == source.Queue() {
			p.echoes = append(p.echoes, each.position)
		}
		for property, id := range propertyIDs {
			if value := parsed.Get(id); len(value) > 0 {
				if p.hashes[property] == nil {
					p.hashes[property] = make([]byte, len(endings)*hashBytes)
				}
				binary.LittleEndian.PutUint32(p.hashes[property][each.position*hashBytes:], hashOf(value))
			}
		}
	}
	slices.Sort(p.echoes)
	return p, nil
}

// ReadMessage reads and decodes a message.
func ReadMessage(source Source, id entry.ID) (message.Message, error) {
	body, err := source.Read(id)
	if err != nil {
		return message.Message{}, err
	}
	return message.Decode(body)
}

// readPage returns a sealed chunk's page. One that is gone is empty.
func readPage(c *Chunk, source Source) (*page, error) {
	p := new(page)
	body, err := source.Read(c.Page)
	if errors.Is(err, ErrGone) {
		return p, nil
	} else if err != nil {
		return nil, err
	}
	in := codec.Decoder(body)
	p.code(in)
	if err := in.Input().End(); err != nil {
		return nil, fmt.Errorf("a page of a queue's past: %w", err)
	}
	return p, nil
}

// scanEnds calls each for every message that has ended.
func (p *page) scanEnds(each func(*Event, ending)) error {
	var position uint64
	return p.journal.Scan(func(e *Event) {
		if !e.Kind.Ends() {
			return
		}
		for i := range e.Count {
			each(e, ending{e.Message + entry.ID(i), position + i})
		}
		position += e.Count
	})
}

// candidates returns, in order, the positions of the messages that may match.
func (p *page) candidates(t Term) (positions []uint64) {
	want, hashes := hashOf([]byte(t.Value)), p.hashes[t.Property]
	for at := 0; at+hashBytes <= len(hashes); at += hashBytes {
		if binary.LittleEndian.Uint32(hashes[at:]) == want {
			positions = append(positions, uint64(at/hashBytes))
		}
	}
	return positions
}
