package entry

import "github.com/warrenmq/warren/internal/codec"

// A QueueList is the IDs of some queues, in order, each as its difference from the one before. Every queue of
// a transaction holds the whole list, so it must be small.
type QueueList string

// ListQueues returns the list of those IDs.
func ListQueues(ids []uint64) QueueList {
	var packed []byte
	var previous uint64
	for _, id := range ids {
		packed, previous = codec.AppendInt(packed, int64(id-previous)), id
	}
	return QueueList(packed)
}

// IDs is the inverse of ListQueues.
func (l QueueList) IDs() (ids []uint64) {
	var id uint64
	for in := codec.NewReader([]byte(l)); in.Len() > 0; {
		id += uint64(in.Int())
		if in.Err() != nil {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// Code encodes or decodes the list.
func (l *QueueList) Code(c *codec.Coder) { codec.Text(c, l) }
