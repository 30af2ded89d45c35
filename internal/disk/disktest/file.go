package disktest

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
)

const sectorBytes = 512

// An inode is a file's content. data is durable with the changes applied.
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

// powerCut keeps a share of the unsynced sectors, and now and then only the
// start of one. Bytes that no write touched stay as they were.
func (n *inode) powerCut(random *rand.Rand, share float64) {
	for _, c := range n.changes {
		if c.resize && random.Float64() < share {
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
	n.data, n.changes = bytes.Clone(n.durable), nil
}

type file struct {
	disk   *Disk
	name   string
	inode  *inode
	closed bool
}

func (f *file) step(op Op, do func(*inode)) error {
	return f.disk.step(op, f.name, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		do(f.inode)
		return nil
	})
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
	return f.step(Sync, func(n *inode) {
		for _, c := range n.changes {
			n.durable = c.apply(n.durable)
		}
		n.changes = nil
	})
}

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
