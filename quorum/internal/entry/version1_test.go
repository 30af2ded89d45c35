package entry

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// version1 reads a file that the code of release 42d9be6 wrote. Never write these anew.
//
// "entry" has three batches: the commands of a lane, those of the leader, and one large publish from
// node 7. The other files are that entry with its bodies erased, trimmed and elided.
func version1(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "version1", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

const version1Time = 1_700_000_000_000_000

var largeHeader = Header{Lane: Lane{Origin{Node: 7}, 1, 1}, First: 1}

func largeBatch() []byte {
	var b Builder
	b.Add(&Publish{BodyBytes: 8000})
	b.AddBody(bytes.Repeat([]byte("x"), 8192))
	return b.Seal(largeHeader)
}

func TestVersion1DecodesToTheSameCommands(t *testing.T) {
	for name, data := range map[string][]byte{
		"whole":  version1(t, "entry"),
		"erased": UnmarkErased(version1(t, "erased")),
		"elided": RestoreBodies(version1(t, "elided"), func(Header) Sealed { return Sealed{Data: largeBatch()} }),
	} {
		t.Run(name, func(t *testing.T) {
			var e Entry
			if err := e.Decode(data); err != nil || e.Time != version1Time || len(e.Batches) != 3 || e.Bodies() != 5 {
				t.Fatalf("got %+v, %v", e, err)
			}
			for i, h := range []Header{someHeader, {}, largeHeader} {
				if e.Batches[i].Header != h {
					t.Errorf("batch %d has the header %+v", i, e.Batches[i].Header)
				}
			}
			requireCommands(t, &e.Batches[0], commandsFor(someHeader))
			requireCommands(t, &e.Batches[1], commandsFor(Header{}))
			requireCommands(t, &e.Batches[2], []Command{&Publish{BodyBytes: 8000}})
		})
	}
}

func TestVersion1TrimmedEntryKeepsItsBodies(t *testing.T) {
	var e Entry
	if err := e.Decode(version1(t, "trimmed")); err != nil {
		t.Fatal(err)
	}
	requireCommands(t, &e.Batches[0], nil)
	for position, want := range []string{"", "body1", "", "body0", ""} {
		if got, _ := e.Body(position); string(got) != want {
			t.Errorf("at %d: got %q, want %q", position, got, want)
		}
	}
}

// Until a later feature is used, a node must write only what every other node can read.
func TestVersion1IsStillWhatIsWritten(t *testing.T) {
	data := Encode(version1Time, laneBatch(), leaderBatch(), largeBatch())
	for name, got := range map[string][]byte{
		"entry": data, "erased": EraseBodies(data), "trimmed": Trim(data, []byte{0b1010}), "elided": ElideBodies(data, 7),
	} {
		if !bytes.Equal(got, version1(t, name)) {
			t.Errorf("%s has other bytes now", name)
		}
	}
	// The log stores these beside each entry.
	if whole, erased := CommandsChecksum(data), CommandsChecksum(EraseBodies(data)); whole != 0x84fbe688 || erased != 0x74f2ab1c {
		t.Errorf("the checksums are %#x and %#x now", whole, erased)
	}
}
