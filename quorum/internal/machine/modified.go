package machine

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// maxModifiedBytes bounds the modifications of a whole queue, which are all in memory. Beyond it no message gains any.
	maxModifiedBytes = 16 << 20
	// modifiedOverhead is about what a modified message takes beside its annotations.
	modifiedOverhead = 64
)

// Modifications are the annotations that consumers have added to a message, as an encoded field table.
type Modifications string

// Table decodes them.
func (m Modifications) Table() field.Table {
	if m == "" {
		return nil
	}
	table, _ := field.Parse([]byte(m)) // a node has encoded it
	return table
}

func (m Modifications) weight() int {
	if m == "" {
		return 0
	}
	return len(m) + modifiedOverhead
}

// modifiedMessages has the modifications of live messages. They cannot go with the bodies, which the log never rewrites.
type modifiedMessages struct {
	byID  map[entry.ID]Modifications
	bytes int
}

func (m *modifiedMessages) of(id entry.ID) Modifications { return m.byID[id] }

func (m *modifiedMessages) set(id entry.ID, to Modifications) {
	if m.byID == nil && to == "" {
		return
	}
	m.bytes += to.weight() - m.byID[id].weight()
	switch {
	case m.bytes == 0:
		m.byID = nil
	case to == "":
		delete(m.byID, id)
	case m.byID == nil:
		m.byID = map[entry.ID]Modifications{id: to}
	default:
		m.byID[id] = to
	}
}

func (m *modifiedMessages) code(c *codec.Coder) {
	if !c.Field(entry.TagModified, len(m.byID) > 0) {
		return
	}
	ids := slices.Sorted(maps.Keys(m.byID))
	codec.List(c, &ids, func(id *entry.ID) {
		each := m.of(*id)
		codec.Uint(c, id)
		codec.Text(c, &each)
		if c.Decoding() {
			m.set(*id, each)
		}
	})
}

// modify does nothing in a stream, whose messages are the same for every reader.
func (q *Queue) modify(l *lane, command *entry.Modify) {
	h := l.find(command.Delivery)
	if h == nil || q.settings.Stream {
		return
	}
	modified, id := &q.store.modified, h.message.id
	before, added := modified.of(id), Modifications(command.Annotations)
	merged := Modifications(message.MergeModified(before.Table(), added.Table()).Append(nil))
	if modified.bytes+merged.weight()-before.weight() <= maxModifiedBytes {
		modified.set(id, merged)
	}
}

// Modifications returns those of a message.
func (q *Queue) Modifications(id entry.ID) Modifications { return q.store.modified.of(id) }
