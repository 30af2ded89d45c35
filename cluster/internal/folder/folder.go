// Package folder owns a node's data folder: its lock, its format version, and
// the identity that is made with it.
//
// Invariant: no two runs of a node have the same number, since the counter is
// synced before Open returns.
package folder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	formatVersion = 1

	lockFile     = "lock"
	identityFile = "identity.json"
	metadataDir  = "metadata"
)

// An Identity says who a node is, and where it belongs.
type Identity struct {
	Version int         `json:"version"`
	Node    mesh.NodeID `json:"node,string"`
	Run     uint64      `json:"run"`
	// Cluster is 0 until the node has founded or joined one. It never changes afterwards.
	Cluster uint64 `json:"cluster,string"`
	// Founders are the cluster's or, without one, those that the node has pledged to found one with.
	Founders []Founder `json:"founders"`
}

// A Founder is one of the nodes that a cluster began with.
type Founder struct {
	Node mesh.NodeID `json:"node,string"`
	Name string      `json:"name"`
}

// A Folder is a locked data folder.
type Folder struct {
	dir      string
	lock     *flock.Flock
	identity atomic.Pointer[Identity]
}

// Open makes the folder if need be, locks it and counts a new run.
func Open(dir string) (*Folder, error) {
	f := &Folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	if err := disk.OS.MkdirAll(dir); err != nil {
		return nil, f.unwritable(err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, f.unwritable(err)
	} else if !locked {
		return nil, fmt.Errorf("data folder %s is in use by another node", dir)
	}
	identity, err := f.readIdentity()
	if err == nil {
		identity.Run++
		err = f.save(identity)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Folder) readIdentity() (Identity, error) {
	var identity Identity
	err := f.Read(identityFile, &identity)
	_, metadataErr := os.Stat(f.MetadataDir())
	switch {
	case errors.Is(err, fs.ErrNotExist) && metadataErr != nil:
		return Identity{Version: formatVersion, Node: 1 + rand.N[mesh.NodeID](math.MaxUint64)}, nil
	case identity.Version != formatVersion && identity.Version != 0:
		return identity, fmt.Errorf("data folder %s has format version %d: this release reads version %d", f.dir, identity.Version, formatVersion)
	case err != nil:
		return identity, fmt.Errorf("data folder %s has no readable %s: %w", f.dir, identityFile, err)
	case identity.Version == 0 || identity.Node == 0:
		return identity, fmt.Errorf("data folder %s has an incomplete %s", f.dir, identityFile)
	}
	return identity, nil
}

// Close unlocks the folder.
func (f *Folder) Close() error { return f.lock.Close() }

// MetadataDir is where the metadata group keeps its files.
func (f *Folder) MetadataDir() string { return filepath.Join(f.dir, metadataDir) }

// Identity returns what is on disk.
func (f *Folder) Identity() Identity { return *f.identity.Load() }

// SetCluster records the cluster and its founders or, with cluster 0, a pledge. It has one caller at a time.
func (f *Folder) SetCluster(cluster uint64, founders []Founder) error {
	identity := f.Identity()
	identity.Cluster, identity.Founders = cluster, founders
	return f.save(identity)
}

func (f *Folder) save(identity Identity) error {
	if err := f.Write(identityFile, identity); err != nil {
		return err
	}
	f.identity.Store(&identity)
	return nil
}

// Read decodes a small JSON file of the folder.
func (f *Folder) Read(name string, into any) error {
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Write replaces a small JSON file of the folder, atomically and durably.
func (f *Folder) Write(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if err := f.replace(filepath.Join(f.dir, name), append(data, '\n')); err != nil {
		return f.unwritable(err)
	}
	return nil
}

func (f *Folder) replace(path string, data []byte) error {
	file, err := disk.OS.Create(path + ".new")
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := disk.OS.Rename(path+".new", path); err != nil {
		return err
	}
	return disk.OS.SyncDir(f.dir)
}

func (f *Folder) unwritable(err error) error {
	return fmt.Errorf("data folder %s is not writable: %w", f.dir, err)
}
