package schedule

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

func minute(seed uint64) (Options, []Fault) {
	options := Options{Size: 3 + 2*int(seed%2), Length: time.Minute, Kinds: Kinds()}
	return options, New(seed, options)
}

func TestSeedDecides(t *testing.T) {
	_, first := minute(1)
	_, again := minute(1)
	_, other := minute(3)
	if !reflect.DeepEqual(first, again) || reflect.DeepEqual(first, other) {
		t.Error("schedules must be equal exactly if their seeds are")
	}
}

func TestKindsAndPace(t *testing.T) {
	const seeds = 200
	counts, total := map[Kind]int{}, 0
	for seed := range uint64(seeds) {
		_, faults := minute(seed)
		for _, f := range faults {
			counts[f.Kind]++
			total++
		}
	}
	for _, kind := range append(Kinds(), Join, Leave) {
		if (counts[kind] == 0) != (kind == Membership) {
			t.Errorf("%s came %d times", kind, counts[kind])
		}
	}
	if pace := seeds * time.Minute / time.Duration(total); pace < 1500*time.Millisecond || pace > 3*time.Second {
		t.Errorf("a fault comes every %v", pace)
	}
	for _, f := range New(1, Options{Size: 3, Length: time.Minute, Kinds: []Kind{Freeze}}) {
		if f.Kind != Freeze {
			t.Errorf("%v was not asked for", f)
		}
	}
}

func TestStaysWithinThePromises(t *testing.T) {
	for seed := range uint64(500) {
		options, _ := minute(seed)
		options.Length = 10 * time.Minute
		members, damaged, active := []int{0, 1, 2, 3, 4}[:options.Size], none, map[bool]bool{}
		for _, step := range Steps(New(seed, options)) {
			f, track := step.Fault, step.Fault.Kind.OfNetwork()
			if active[track] != step.Undo {
				t.Fatalf("seed %d: %v overlaps another fault of its track", seed, f)
			}
			active[track] = !step.Undo
			if step.Undo {
				continue
			}
			if f.Kind == Join {
				members = slices.Sorted(slices.Values(append(members, f.Nodes[0])))
				continue
			}
			if !slices.Equal(slices.Sorted(slices.Values(f.Nodes)), members) || len(members) < options.Size {
				t.Fatalf("seed %d: %v, with the members %v", seed, f, members)
			}
			if !f.Kind.Destroys() {
				continue
			}
			if active[true] || f.AtLeader || damaged != none && damaged != f.Nodes[0] {
				t.Fatalf("seed %d: %v may take a second copy", seed, f)
			}
			damaged = none
			switch f.Kind {
			case Flip:
				damaged = f.Nodes[0]
			case Leave:
				members = slices.Sorted(slices.Values(f.Nodes[1:]))
			}
		}
	}
}
