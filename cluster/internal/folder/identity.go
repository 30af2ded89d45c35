package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/disk"
)

// The identity is kept twice, since no peer could vouch for it. The files are written in this order, and
// nothing acts on a change before both have it, so either one is enough.
var identityFiles = [...]string{"identity.json", "identity.copy.json"}

// An Identity says who a node is, and where it belongs.
type Identity struct {
	Version     int         `json:"version"`
	Node        mesh.NodeID `json:"node,string"`
	Incarnation uint64      `json:"run"`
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

// A storedIdentity carries the CRC-32 of the identity's compact JSON.
type storedIdentity struct {
	Identity
	Checksum uint32 `json:"checksum"`
}

func (i Identity) checksum() uint32 {
	data, _ := json.Marshal(i) // numbers and strings always encode
	return crc32.ChecksumIEEE(data)
}

// Identity returns what is on disk.
func (f *Folder) Identity() Identity { return *f.identity.Load() }

// SetCluster records the cluster and its founders or, with cluster 0, a pledge.
func (f *Folder) SetCluster(cluster uint64, founders []Founder) error {
	f.saving.Lock()
	defer f.saving.Unlock()
	identity := f.Identity()
	identity.Cluster, identity.Founders = cluster, founders
	return f.save(identity)
}

// Scrub checks the identity's files, and writes them again if one is damaged.
func (f *Folder) Scrub() error {
	f.saving.Lock()
	defer f.saving.Unlock()
	for _, name := range identityFiles {
		// A check that could not be made is made next time.
		if _, err := f.readCopy(name); err != nil && !disk.OutOfDescriptors(err) {
			f.found(name, err)
			return f.save(f.Identity())
		}
	}
	return nil
}

// Damaged counts the times that a file of the identity was found damaged or missing, and written again.
func (f *Folder) Damaged() uint64 { return f.damaged.Load() }

func (f *Folder) found(name string, err error) {
	f.damaged.Add(1)
	f.logger.Error("found damage in the node's identity, and repaired it from the other copy", "file", name, "error", err)
}

func (f *Folder) save(identity Identity) error {
	for _, name := range identityFiles {
		if err := f.Write(name, storedIdentity{identity, identity.checksum()}); err != nil {
			return err
		}
	}
	f.identity.Store(&identity)
	return nil
}

// readIdentity returns the first intact copy of the identity, or a new one if the folder has never been used.
func (f *Folder) readIdentity() (Identity, error) {
	identity, err := f.readCopy(identityFiles[0])
	other, otherErr := f.readCopy(identityFiles[1])
	_, metadataErr := os.Stat(f.MetadataDir())
	unused := metadataErr != nil // so a missing file may be one that the first start did not get to write
	switch {
	case errors.As(err, new(versionError)):
		return Identity{}, err
	case errors.As(otherErr, new(versionError)):
		return Identity{}, otherErr
	case err == nil:
		if otherErr != nil && !unused {
			f.found(identityFiles[1], otherErr)
		}
		return identity, nil
	case otherErr == nil:
		f.found(identityFiles[0], err)
		return other, nil
	case errors.Is(err, fs.ErrNotExist) && unused:
		return Identity{Node: 1 + rand.N[mesh.NodeID](math.MaxUint64)}, nil
	case identity.Version > formatVersion: // a later release may also have another checksum
		return Identity{}, versionError{f.dir, identity.Version}
	}
	return Identity{}, fmt.Errorf("data folder %s has no readable %s, nor a copy: %w; empty the folder to rejoin as a new node", f.dir, identityFiles[0], err)
}

// A versionError says that an intact identity has a version that this release does not know.
type versionError struct {
	dir     string
	version int
}

func (e versionError) Error() string {
	return fmt.Sprintf("data folder %s has format version %d: this release reads versions %d to %d", e.dir, e.version, oldestFormatVersion, formatVersion)
}

// readCopy refuses a field or a version that it does not know. With an error, it returns what it could decode.
func (f *Folder) readCopy(name string) (Identity, error) {
	data, err := disk.ReadFile(f.disk, filepath.Join(f.dir, name))
	if err != nil {
		return Identity{}, err
	}
	var stored storedIdentity
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&stored); {
	case err != nil:
		return stored.Identity, err
	case len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0:
		return stored.Identity, errors.New("it goes on after the identity")
	case stored.Checksum != stored.checksum():
		return stored.Identity, errors.New("it fails its checksum")
	case stored.Version < oldestFormatVersion || stored.Version > formatVersion:
		return stored.Identity, versionError{f.dir, stored.Version}
	}
	return stored.Identity, nil
}
