package disktest

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
)

const sectorBytes = 512

// An inode is a file's content. data is what a read sees: durable with the changes applied, and whatever
// failed syncs have left only in the cache.
type inode struct {
	data, durable []byte
	changes       []change
}

// A change writes data at offset, or makes offset the file's size.
type change struct {
	offset int64
	data   []byte
	resize bool
}

func (c change) apply(content []byte) []byte {
	end := int(c.offset) + len(c.data)
	if end > len(content) {
		content = append(content, make([]byte, end-len(content))...)
	}
	if c.resize {
		return content[:end]
	}
	copy(content[c.offset:], c.data)
	return content
}

func (n *inode) change(c change) {
	n.data, n.changes = c.apply(n.data), append(n.changes, c)
}

func (n *inode) sync() {
	for _, c := range n.changes {
		n.durable = c.apply(n.durable)
	}
	n.changes = nil
}

func (n *inode) powerCut(random *rand.Rand, share float64) {
	n.writeSome(random, share, share)
	n.data = bytes.Clone(n.durable)
}

// failSync writes only a share of the unsynced sectors, and forgets that the others are unsynced. The size
// is in the file system's journal, and is not forgotten.
func (n *inode) failSync(random *rand.Rand, share float64) {
	n.writeSome(random, share, 1)
	n.change(change{offset: int64(len(n.data)), resize: true})
}

// evict has a share of the sectors read from the device again. Unsynced changes stay.
func (n *inode) evict(random *rand.Rand, share float64) {
	uncached := bytes.Clone(n.durable)
	for _, c := range n.changes {
		uncached = c.apply(uncached)
	}
	for start := 0; start < len(n.data); start += sectorBytes {
		if random.Float64() < share {
			copy(n.data[start:], uncached[start:min(start+sectorBytes, len(uncached))])
		}
	}
}

// writeSome makes a share of the unsynced sectors durable, and now and then only the start of one. Bytes
// that no write touched stay as they were.
func (n *inode) writeSome(random *rand.Rand, share, shareOfResizes float64) {
	for _, c := range n.changes {
		if c.resize && random.Float64() < shareOfResizes {
			n.durable = c.apply(n.durable)
		}
		for len(c.data) > 0 {
			length := min(len(c.data), sectorBytes-int(c.offset%sectorBytes))
			sector := change{offset: c.offset, data: c.data[:length]}
			if random.Float64() < share {
				n.durable = sector.apply(n.durable)
			} else if share > 0 && random.IntN(4) == 0 {
				sector.data = sector.data[:random.IntN(length)]
				n.durable = sector.apply(n.durable)
			}
			c.offset, c.data = c.offset+int64(length), c.data[length:]
		}
	}
	n.changes = nil
}

type file struct {
	disk   *Disk
	name   string
	inode  *inode
	closed bool
}

func (f *file) step(op Op, do func(*inode)) error {
	return f.disk.step(op, f.name, f.ifOpen(do))
}

func (f *file) ifOpen(do func(*inode)) func() error {
	return func() error {
		if f.closed {
			return fs.ErrClosed
		}
		do(f.inode)
		return nil
	}
}

func (f *file) ReadAt(b []byte, offset int64) (read int, err error) {
	err = f.step(Read, func(n *inode) { read = copy(b, n.data[min(offset, int64(len(n.data))):]) })
	if err == nil && read < len(b) {
		err = io.EOF
	}
	return read, err
}

func (f *file) WriteAt(b []byte, offset int64) (written int, err error) {
	err = f.step(Write, func(n *inode) {
		n.change(change{offset: offset, data: bytes.Clone(b)})
		written = len(b)
	})
	return written, err
}

func (f *file) Size() (size int64, err error) {
	err = f.step(Read, func(n *inode) { size = int64(len(n.data)) })
	return size, err
}

func (f *file) Allocate(size int64) error {
	return f.step(Resize, func(n *inode) {
		if size > int64(len(n.data)) {
			n.change(change{offset: size, resize: true})
		}
	})
}

func (f *file) Truncate(size int64) error {
	return f.step(Resize, func(n *inode) { n.change(change{offset: size, resize: true}) })
}

func (f *file) Sync() error {
	d := f.disk
	return d.stepOrElse(Sync, f.name, f.ifOpen((*inode).sync), func() { f.inode.failSync(d.random, d.someShare()) })
}

// Uncache is advice, which this disk never takes.
func (*file) Uncache() {}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.disk.openFiles--
	return nil
}
