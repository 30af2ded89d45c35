package keypage

import (
	"encoding/binary"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// nodeFilters bounds the filters of a node, at about 40 MiB for 16 million keys. More keys are only slower to search.
const nodeFilters = 1 << 15

// A filter is a Bloom filter of a page's keys, which is wrong for about one other key in 200.
// A key's bits are all in one word, so a test costs one access to memory.
type filter [128]uint64

// bitsOf draws on the end of a key, since all the keys of a page start alike.
func bitsOf(key entry.Key) (word int, bits uint64) {
	hash := binary.LittleEndian.Uint64(key[8:])
	for range 5 {
		bits |= 1 << (hash % 64)
		hash /= 64
	}
	return int(hash % uint64(len(filter{}))), bits
}

// A pageName names a page on a node.
type pageName struct {
	queue uint64
	body  entry.ID
}

// Filters keeps filters of the pages that a node has searched most recently. It is safe for concurrent use.
type Filters struct{ recent *lru.Cache[pageName, *filter] }

// NewFilters returns an empty set.
func NewFilters() *Filters {
	recent, _ := lru.New[pageName, *filter](nodeFilters) // fails only for a size below 1
	return &Filters{recent}
}

// Search adds the records that some pages of a queue have for a key to found. It reads only the pages that may hold it.
func (f *Filters) Search(queue uint64, pages []entry.ID, key entry.Key, read func(entry.ID) (Body, error), found Records) error {
	word, bits := bitsOf(key)
	for _, id := range pages {
		known, ok := f.recent.Get(pageName{queue, id})
		if ok && known[word]&bits != bits {
			continue
		}
		body, err := read(id)
		if err != nil {
			return err
		}
		if !ok {
			f.recent.Add(pageName{queue, id}, filterOf(body))
		}
		if err := body.Find(key, found); err != nil {
			return err
		}
	}
	return nil
}

func filterOf(b Body) *filter {
	f := new(filter)
	for i := range b.count() {
		word, bits := bitsOf(b.key(i))
		f[word] |= bits
	}
	return f
}

// Forget frees the filters of some pages of a queue.
func (f *Filters) Forget(queue uint64, pages []entry.ID) {
	for _, id := range pages {
		f.recent.Remove(pageName{queue, id})
	}
}
