package machine

import (
	"bytes"
	"strings"
	"testing"
)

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

func TestRestoreRefusesWhatIsNoWholeSnapshot(t *testing.T) {
	for _, snapshot := range busySnapshots(t) {
		for cut := range snapshot {
			if _, err := Restore(snapshot[:cut]); err == nil {
				t.Fatalf("the first %d of %d bytes were restored", cut, len(snapshot))
			}
		}
		if _, err := Restore(append(snapshot, 0)); err == nil {
			t.Error("a byte too many was restored")
		}
	}
	if _, err := Restore([]byte{99}); err == nil || !strings.Contains(err.Error(), "format version 99") {
		t.Errorf("got %v", err)
	}
}

func FuzzRestore(f *testing.F) {
	for _, snapshot := range append(busySnapshots(f), New().Snapshot()) {
		f.Add(snapshot)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		q, err := Restore(data)
		if err != nil {
			return
		}
		// The first round drops what a real snapshot never holds, such as a key that is there twice.
		if q, err = Restore(q.Snapshot()); err != nil {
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
