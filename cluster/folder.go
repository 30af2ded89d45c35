package cluster

import (
	"time"

	"github.com/warrenmq/warren/cluster/internal/folder"
	"github.com/warrenmq/warren/cluster/internal/metadata"
	"github.com/warrenmq/warren/internal/disk"
)

// scrubInterval is the time between checks of the identity's and the metadata's files.
const scrubInterval = time.Minute

// Damage counts the times since the start that the node's own files were found damaged or missing.
type Damage struct{ Identity, Metadata uint64 }

// Folder is the node's data folder.
type Folder struct {
	folder   *folder.Folder
	metadata *metadata.Group
}

// Damage returns the counts so far.
func (f *Folder) Damage() Damage {
	return Damage{Identity: f.folder.Damaged(), Metadata: f.metadata.Damaged()}
}

// Disk is the file system through which to write in the data folder. It draws on the folder's reserve
// when the disk is full.
func (f *Folder) Disk() disk.FS { return f.folder.Disk() }

// Path is where the folder is, as the node was told.
func (f *Folder) Path() string { return f.folder.Path() }

// SpillDir is where temporary queues keep what does not fit in memory.
func (f *Folder) SpillDir() string { return f.folder.SpillDir() }

// Established reports whether the node has a cluster. Before Start, that means that it has run before.
func (f *Folder) Established() bool { return f.folder.Identity().Cluster != 0 }

// scrub finds damage in files that might otherwise not be read before the next start. The identity is
// written again from memory; damaged metadata fails the node.
func (n *Node) scrub() {
	ticker := time.NewTicker(scrubInterval)
	defer ticker.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
		}
		for _, scrub := range []func() error{n.folder.Scrub, n.metadata.Scrub} {
			if err := scrub(); err != nil {
				n.fail(err)
			}
		}
		n.folder.FillReserve()
	}
}
