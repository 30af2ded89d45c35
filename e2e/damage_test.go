//go:build unix

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// recordHeaderBytes is the size of the header of a record in the log, and of a segment.
const recordHeaderBytes = 64

// A dataFolder is the files of a node that is down.
type dataFolder struct {
	e   *Env
	dir string
}

func (d dataFolder) segments() []string {
	names, err := filepath.Glob(filepath.Join(d.dir, "log", "*.log"))
	d.e.Must(err)
	return names
}

func (d dataFolder) read(path string) []byte {
	data, err := os.ReadFile(path)
	d.e.Must(err)
	return data
}

// find returns the last place in the log that holds text.
func (d dataFolder) find(text []byte) (path string, offset int) {
	for _, path := range slices.Backward(d.segments()) {
		if offset := bytes.LastIndex(d.read(path), text); offset >= 0 {
			return path, offset
		}
	}
	d.e.Fatalf("%s does not hold %q", d.dir, text)
	return "", 0
}

// garble changes each of so many bytes. A negative offset counts from the file's end.
func (d dataFolder) garble(path string, offset, length int) {
	data := d.read(path)
	if offset < 0 {
		offset += len(data)
	}
	stretch := data[offset:][:length]
	for i := range stretch {
		stretch[i] ^= 1 << (i * i / 3 % 8)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	d.e.Must(err)
	defer file.Close()
	d.e.Must(Err(file.WriteAt(stretch, int64(offset))))
}

func (d dataFolder) garbleText(text []byte, length int) {
	path, offset := d.find(text)
	d.garble(path, offset, length)
}

// garbleMetadata flips a bit in every copy of a text in raft.db, since Bolt's free pages hold old ones. It
// spares Bolt's own structure, where damage can make Bolt loop until the memory is used up.
func (d dataFolder) garbleMetadata(text string) {
	path := filepath.Join(d.dir, "metadata", "raft.db")
	data := d.read(path)
	d.e.True(bytes.Contains(data, []byte(text)), "the metadata does not hold %q", text)
	for offset := range data {
		if bytes.HasPrefix(data[offset:], []byte(text)) {
			d.garble(path, offset, 1)
		}
	}
}

// What a node logs about damage.
const (
	foundInLog   = "found damage in the log"
	repairedLog  = "repaired the log"
	lostRecords  = "part of the log is lost"
	replacedCopy = "replacing a damaged replica"

	refetchedMetadata = "found damage in the metadata, and is fetching it again"
)

// The queue's leader is damaged while the cluster is down. It must be repaired so well that the cluster
// can then lose another node.
func TestDamageOnALeaderLosesNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		size    int // of 140 messages; at bulk they seal a segment
		damage  func(dataFolder, *flow)
		reports []string
	}{
		"flipped bits in a body, a header, a vote, an index and the identity": {bulk, func(d dataFolder, f *flow) {
			sealed := d.segments()[0]
			d.garbleText(f.body(3)[:64], 1)
			d.garbleText(f.body(139)[:64], 1)
			d.garbleText([]byte("CurrentTerm"), 1)
			d.garble(sealed, 20, 1)
			d.garble(sealed, recordHeaderBytes+40, 1)
			d.garble(sealed, -20, 1)
			d.garble(filepath.Join(d.dir, "identity.json"), 30, 1)
		}, []string{foundInLog, repairedLog, "found damage in the node's identity"}},
		"a garbled body": {kib, func(d dataFolder, f *flow) {
			d.garbleText(f.body(70), kib)
			d.garbleText(f.body(71), kib/2)
		}, []string{foundInLog, repairedLog}},
		"garbled headers": {kib, func(d dataFolder, _ *flow) {
			d.garble(d.segments()[0], recordHeaderBytes, 4*kib)
		}, []string{lostRecords, replacedCopy}},
		"a missing segment": {bulk, func(d dataFolder, _ *flow) {
			d.e.Must(os.Remove(d.segments()[0]))
		}, []string{lostRecords, replacedCopy}},
		"a flipped bit in the metadata's vote": {kib, func(d dataFolder, _ *flow) {
			d.garbleMetadata("CurrentTerm")
		}, []string{refetchedMetadata}},
		"metadata that has lost its pages": {kib, func(d dataFolder, _ *flow) {
			d.e.Must(os.Truncate(filepath.Join(d.dir, "metadata", "raft.db"), 8*kib))
		}, []string{refetchedMetadata}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, c := own(t)
			leader, ch := c.Nodes[0], e.Chan(0)
			f := newFlow(e, ch.Queue(nil), test.size)
			f.window = 4
			f.fill(ch, 140)
			ch.Pub("", ch.Queue(nil), "a later record, which shows that the messages were synced")
			c.Kill()

			test.damage(dataFolder{e, leader.DataDir}, f)
			c.Start()
			c.Nodes[1].Kill()

			f.consume(e.Chan(0))
			f.finish()
			e.Chan(2).Queue(nil) // which needs the damaged node's vote in the metadata
			for _, report := range test.reports {
				leader.AwaitOutput(report)
			}
			e.True(!strings.Contains(c.Nodes[2].Stderr(), "damage"), "the damage has spread")
		})
	}
}

func TestANodeThatMeetsDamagedMetadataStopsAndIsRefilledAfterARestart(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	damaged, ch := c.Nodes[2], e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "one")

	// Each write reads the record that holds the term, and each declaration makes one.
	dataFolder{e, damaged.DataDir}.garbleMetadata("CurrentTerm")
	for i := 0; i < 10 && damaged.Running(); i++ {
		ch.Queue(nil)
	}
	e.Equal("the exit status", damaged.Wait(), 1)
	log := damaged.Stderr()
	e.True(strings.Contains(log, "it will fetch the metadata again") && !strings.Contains(log, "panic"), "the node has not failed cleanly")

	damaged.Start()
	damaged.AwaitOutput(refetchedMetadata)
	c.Nodes[0].Kill()
	ch = e.Chan(2)
	ch.Queue(nil) // which needs the damaged node's vote in the metadata
	ch.Holds(q, "one")
}

// Only nodes 0 and 1 have the second message. With node 0's log gone and node 1 down, node 2 must not lead.
func TestAReplicaThatLostDataElectsNobody(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	ch := e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "one")
	c.Nodes[2].Kill()
	ch.Pub("", q, "two")
	c.Nodes[0].Kill()
	c.Nodes[1].Kill()
	e.Must(os.RemoveAll(filepath.Join(c.Nodes[0].DataDir, "log")))

	c.Nodes[0].Launch()
	c.Nodes[2].Launch()
	c.Nodes[0].AwaitOutput("a queue is stopped")

	c.Nodes[1].Start()
	c.Nodes[0].AwaitOutput(replacedCopy)
	e.Chan(2).Holds(q, "one", "two")
}

func TestWithNoGoodCopyOnlyTheDamagedMessageIsLost(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	ch := e.Chan(0)
	q, other := ch.Queue(nil), ch.Queue(nil)
	doomed, spared := strings.Repeat("doomed ", 100), strings.Repeat("spared ", 100)
	for _, body := range []string{"first", doomed, spared, "last"} {
		ch.Pub("", q, body)
	}
	ch.Pub("", other, "elsewhere")
	for _, n := range c.Nodes {
		n.Await("it has stored every message", func() error {
			d := dataFolder{e, n.DataDir}
			if data := d.read(d.segments()[0]); !bytes.Contains(data, []byte("last")) || !bytes.Contains(data, []byte("elsewhere")) {
				return os.ErrNotExist
			}
			return nil
		})
	}
	c.Kill()
	for i, n := range c.Nodes {
		d := dataFolder{e, n.DataDir}
		d.garbleText([]byte(doomed), len(doomed))
		if i != 1 {
			d.garbleText([]byte(spared), len(spared))
		}
	}

	c.Start()
	ch = e.Chan(2)
	ch.Sub(q, nil).Gets("first", spared, "last")
	ch.Holds(other, "elsewhere")
	log := c.Nodes[0].Stderr() + c.Nodes[1].Stderr() + c.Nodes[2].Stderr()
	e.Equal("reports of a lost message", strings.Count(log, "a message is lost"), 1)
	var lost float64
	for _, n := range c.Nodes {
		e.Equal(n.Name+"'s damaged files", n.Metric(`warren_damage_found_total{part="log"}`), 1.0)
		lost += n.Metric("warren_damage_lost_entries_total")
	}
	e.True(lost > 0 && c.Nodes[0].Metric("warren_damage_fetched_entries_total") > 0, "the loss or the repair is not counted")
}

// A disk that does not keep its promises can leave more than a torn tail.
func TestANodeStartsOnWhatAPowerCutLeaves(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	e, n := On(t, c.URLs()), c.Nodes[0]
	ch := e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, Numbers(1, 20)...)
	c.Kill()

	d := dataFolder{e, n.DataDir}
	head := d.segments()[0]
	d.garble(head, len(bytes.TrimRight(d.read(head), "\x00")), 3*kib)
	for _, name := range []string{
		"log/0000000000000002.log", "log/0000000000000003.spare", "identity.json", "identity.json.new",
		"peers.json", "reserve", "metadata/raft.snapshot.new", "metadata/raft.mark",
	} {
		e.Must(os.WriteFile(filepath.Join(n.DataDir, name), nil, 0o600))
	}

	c.Start()
	e.Chan(0).Holds(q, Numbers(1, 20)...)
	e.True(!strings.Contains(n.Stderr(), foundInLog) && !strings.Contains(n.Stderr(), lostRecords), "a torn tail was taken for damage")
}
