package machine

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func readBytes(snapshot []byte) (*Queue, error) { return Read(bytes.NewReader(snapshot)) }

// busySnapshots returns snapshots of queues that have a little of everything in them.
func busySnapshots(t testing.TB) (snapshots [][]byte) {
	w := newWorld(t, 1)
	for range 150 {
		w.step()
	}
	for _, s := range w.subjects {
		snapshots = append(snapshots, s.q.Snapshot())
	}
	return snapshots
}

func TestReadRefusesWhatIsNoWholeSnapshot(t *testing.T) {
	for _, snapshot := range busySnapshots(t) {
		for cut := range snapshot {
			if _, err := readBytes(snapshot[:cut]); err == nil {
				t.Fatalf("the first %d of %d bytes were restored", cut, len(snapshot))
			}
		}
		if _, err := readBytes(append(snapshot, 0)); err == nil {
			t.Error("a byte too many was restored")
		}
	}
	if _, err := readBytes([]byte{99}); err == nil || !strings.Contains(err.Error(), "format version 99") {
		t.Errorf("got %v", err)
	}
}

func TestReadTakesAStreamInAnyPieces(t *testing.T) {
	for _, snapshot := range busySnapshots(t) {
		q, err := Read(iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader(snapshot))))
		if err != nil || !bytes.Equal(q.Snapshot(), snapshot) {
			t.Fatalf("the snapshot has changed (error: %v)", err)
		}
		for _, cut := range []int{0, len(snapshot) / 2, len(snapshot)} {
			broken := io.MultiReader(bytes.NewReader(snapshot[:cut]), iotest.ErrReader(io.ErrClosedPipe))
			if _, err := Read(broken); !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("a stream that breaks after %d bytes: got %v", cut, err)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, snapshot := range append(busySnapshots(f), New().Snapshot()) {
		f.Add(snapshot)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		q, err := readBytes(data)
		if err != nil {
			return
		}
		// The first round drops what a real snapshot never holds, such as a key that is there twice.
		q, err = readBytes(q.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
		restored(t, q)
	})
}

func TestCaptureIsUnchangedByLaterEntries(t *testing.T) {
	for seed := range uint64(4) {
		w := newWorld(t, seed)
		for range 10 {
			q := w.subjects[0].q
			want, write := q.Snapshot(), q.Capture()
			for range 30 {
				w.step()
			}
			var got bytes.Buffer
			if err := write(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Fatalf("seed %d: the capture has changed (error: %v)", seed, err)
			}
		}
	}
}
