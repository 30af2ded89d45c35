package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/wal"
)

// passingReader is for a search, which must not push what the queues are using out of the log's cache.
func (r *Replica) passingReader() *Reader { return &Reader{log: r.log, once: true} }

// A source implements history.Source.
type source struct {
	queue  uint64
	reader *Reader
}

func (r *Replica) source() *source { return &source{uint64(r.id), r.passingReader()} }

func (s *source) Queue() uint64 { return s.queue }

func (s *source) Read(id entry.ID) ([]byte, error) {
	body, err := s.reader.Read(id)
	if isGone(err) {
		return nil, fmt.Errorf("%w: %w", history.ErrGone, err)
	}
	return body, err
}

func isGone(err error) bool {
	return errors.Is(err, ErrLost) || errors.Is(err, wal.ErrNoBody) || errors.Is(err, entry.ErrNoBody)
}

// past returns the queue's past as it is now, for one goroutine. The caller holds Replica.mu.
func (r *Replica) past() history.Past {
	return history.Past{Chunks: r.queue.Chunks(), Source: r.source()}
}

// ChunkWeights lists what this replica could give up of its past, the oldest first.
func (r *Replica) ChunkWeights() []machine.ChunkWeight {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue.ChunkWeights()
}

// sealPause follows a chunk that could not be read. Each attempt reads up to all its messages, while the queue waits.
const sealPause = time.Second

// sealChunk writes a chunk's page, in an entry of its own, since the log reads only whole entries.
func (l *leader) sealChunk(chunk history.Chunk, committed, applied uint64) error {
	if committed < l.sealedAt {
		return nil
	}
	if wait := time.Until(l.sealAgainAt); wait > 0 {
		l.wakeIn(wait)
		return nil
	}
	page, err := history.MakePage(&chunk, l.source())
	if err != nil {
		l.logFault("retained messages cannot be read", err)
		l.sealAgainAt = time.Now().Add(sealPause)
		l.wakeIn(sealPause)
		return nil
	}
	var b entry.Builder
	b.Add(&entry.SealChunk{Chunk: chunk.Number})
	b.AddBody(page)
	batch := b.Seal(entry.Header{})
	err = l.proposeEntry(committed, applied, len(batch), batch)
	l.sealedAt = l.proposed
	return err
}
