//go:build unix

package e2e

import (
	"archive/zip"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// dataFolders holds a node's data folder of each version, as the node left it when it was killed. Every later
// release must open them, so none is ever written again: a new version gets an archive of its own.
var dataFolders = []string{"testdata/format-1.zip", "testdata/format-2.zip"}

var writeFolder = flag.String("write-folder", "", "have TestEarlierDataFolderOpensWhole write this new `archive` and check it, in place of the others")

var writeWith = flag.String("write-with", "", "have this `binary` write the new archive, in place of the one built from the source")

// The folder holds everything twice, in two vhosts, since a thing has two stored forms.
const (
	// snapshotted is in snapshots, and in bodies that were moved out of a freed segment into one that is sealed.
	snapshotted = "snapshotted"
	// logged is only in the entries of the metadata's log and of the open segment.
	logged = "logged"
)

// A stock is one of the two vhosts, and a user of the same name.
type stock struct {
	*Env
	node *testcluster.Node
	// lapsed says that the folder is older than the longest time that a queue's arguments can name.
	lapsed bool
}

func stockIn(t *testing.T, node *testcluster.Node, vhost string) stock {
	return stock{Env: On(t, []string{node.URL() + vhost}), node: node}
}

// A storedThing is written by one release, and checked by it and all later ones.
type storedThing struct {
	name         string
	write, check func(stock, *Chan)
}

func TestEarlierDataFolderOpensWhole(t *testing.T) {
	names := dataFolders
	if *writeFolder != "" {
		names = []string{*writeFolder}
		t.Run("write", func(t *testing.T) { writeDataFolder(t, *writeFolder) })
	}
	t.Parallel()
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) { checkDataFolder(t, name) })
	}
}

func checkDataFolder(t *testing.T, name string) {
	node := testcluster.New(t, 1).Nodes[0]
	e := On(t, []string{node.URL()})
	archive, err := zip.OpenReader(name)
	e.Must(err)
	defer archive.Close()
	e.Must(os.CopyFS(node.DataDir, archive))
	node.Start()

	for _, vhost := range []string{snapshotted, logged} {
		checkStock(t, node, vhost, archive.File[0].Modified)
	}
	e.Chan(0).Holds("ballast", slices.Repeat([]string{mebibyte}, segmentMiB)...)
	checkUndamaged(e, node)
}

func fillStock(t *testing.T, node *testcluster.Node, vhost string) {
	s := stockIn(t, node, vhost)
	s.writeDefinitions()
	for _, thing := range storedThings {
		thing.write(s, s.Chan(0))
	}
}

func checkStock(t *testing.T, node *testcluster.Node, vhost string, written time.Time) {
	t.Run(vhost+"/definitions", func(t *testing.T) { stockIn(t, node, vhost).checkDefinitions() })
	for _, thing := range storedThings {
		t.Run(vhost+"/"+thing.name, func(t *testing.T) {
			s := stockIn(t, node, vhost)
			s.lapsed = time.Since(written) > tenYears*time.Millisecond
			thing.check(s, s.Chan(0))
		})
	}
}

func checkUndamaged(e *Env, node *testcluster.Node) {
	e.Helper()
	for _, part := range []string{"log", "metadata", "identity"} {
		e.Equal("damage in the "+part+" of "+node.Name, node.Metric(`warren_damage_found_total{part="`+part+`"}`), 0.0)
	}
	e.True(!strings.Contains(node.Stderr(), "level=ERROR"), "%s has logged an error", node.Name)
}

// firstBackup is of the vhost logged, without its stream, as the first release wrote it.
const firstBackup = "testdata/backup-1.zip"

func TestEarlierBackupRestores(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).Nodes[0]
	s := stockIn(t, node, logged)
	s.Equal("exit status", testcluster.Command{Args: []string{"restore", firstBackup, "--url", node.APIURL()}, Dir: "."}.Start(t).Wait(), 0)
	// The others are about what only a data folder keeps, such as counters and de-duplication windows.
	kept := []string{"properties", "exchanges and bindings", "acked, unacked and ready", "priorities", "delayed", "dead letters"}
	for _, name := range kept {
		thing := storedThings[slices.IndexFunc(storedThings, func(thing storedThing) bool { return thing.name == name })]
		t.Run(name, func(t *testing.T) {
			s := stockIn(t, node, logged)
			thing.check(s, s.Chan(0))
		})
	}
}

func TestEarlierIncompleteBackupRestoresWhatItHas(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	restore := testcluster.Command{Args: []string{"restore", "testdata/backup-2.zip", "--url", c.Nodes[0].APIURL()}, Dir: "."}.Start(t)
	e := On(t, c.URLs())
	e.Equal("exit status", restore.Wait(), 3)
	said := restore.Stdout() + restore.Stderr()
	e.True(strings.Contains(said, "Missed queue 'missed'"), "the restore said %q", said)
	e.Chan(0).Holds("saved", "1", "2")
	e.Chan(0).WaitCounts("missed", 0, 0)
}

// segmentMiB of these fill a segment, and take next to nothing in the archive.
const segmentMiB = 32

var mebibyte = string(make([]byte, mib))

func writeDataFolder(t *testing.T, name string) {
	useWritingBinary(t)
	node := testcluster.Start(t, 1).Nodes[0]
	root := stockIn(t, node, "")
	fillSegment := func(queue string) {
		ch := root.Chan(0)
		for range segmentMiB {
			ch.Pub("", ch.NamedQueue(queue, nil), mebibyte)
		}
	}

	fillStock(t, node, snapshotted)
	root.forceMetadataSnapshot()
	fillSegment("filler")
	root.Must(Err(root.Chan(0).QueueDelete("filler", false, false, false)))
	node.Await("the first segment is freed", func() error {
		if _, err := os.Stat(filepath.Join(node.DataDir, "log", "0000000000000001.log")); !errors.Is(err, fs.ErrNotExist) {
			return errors.Join(errors.New("it is there"), err)
		}
		return nil
	})
	fillSegment("ballast")
	fillStock(t, node, logged)
	node.Kill()
	writeArchive(root.Env, name, node.DataDir, []*testcluster.Node{node})
}

// forceMetadataSnapshot makes the mebibyte of changes after which the metadata takes a snapshot.
func (s stock) forceMetadataSnapshot() {
	for _, letter := range []string{"a", "b"} {
		s.call("PUT global-parameters/filler", `{"value": "`+strings.Repeat(letter, 600*kib)+`"}`)
	}
	s.call("DELETE global-parameters/filler", "")
}

// useWritingBinary has nodes run the binary of -write-with until the test ends. No other test may run meanwhile.
func useWritingBinary(t *testing.T) {
	if *writeWith == "" {
		return
	}
	built, err := testcluster.Binary()
	if err != nil {
		t.Fatal(err)
	}
	testcluster.UseBinary(*writeWith)
	t.Cleanup(func() { testcluster.UseBinary(built) })
}

// writeArchive packs dir, which holds the data folders of nodes that are down, into a file that must be new.
func writeArchive(e *Env, name, dir string, nodes []*testcluster.Node) {
	for _, node := range nodes {
		// A node makes these again. They name this machine's addresses, or hold nothing.
		for _, transient := range []string{"control.sock", "lock", "peers.json", "reserve"} {
			e.Must(os.RemoveAll(filepath.Join(node.DataDir, transient)))
		}
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	e.Must(err)
	archive := zip.NewWriter(file)
	e.Must(errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
}
