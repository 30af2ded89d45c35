//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A patch puts code in front of the one place in a source file that holds the anchor. If the anchor is the head
// of a function, the code becomes its first statement.
type patch struct{ file, anchor, code string }

// Each defect is compiled into a copy of the broker that exists only in this test. They share one build,
// and the variable DEFECT turns one on.
var defects = []struct {
	name, workloads, faults, round string
	patches                        []patch
	caught                         history.Rule
}{
	{"confirm-before-commit", "plain", "kill-all,slow", "5s", []patch{
		{"quorum/publish.go", "\tl.expect(w)\n", `if defect && w.confirmer != nil { go w.confirmer.Confirm([]uint64{w.tag}, true); w.confirmer = nil }`},
	}, history.Lost},
	{"no-deduplication", "plain", "flapping", "5s", []patch{
		{"quorum/internal/machine/lane.go", "\tif b.First > l.applied+1", `if defect { l.applied = min(l.applied, b.First-1) }`},
		{"quorum/internal/machine/lane.go", "\ta := q.Answer(b.Lane)\n", `if defect && q.Answer(b.Lane).State == Open { return true }`},
	}, history.UnflaggedRepeat},
	// These show without a fault.
	{"keys-not-held", "keys", "none", "2s", []patch{
		{"quorum/internal/machine/publish.go", "func (q *Queue) admit(a *arrival) {", `if defect { a.OrderKey = 0 }`},
	}, history.KeyNotHeld},
	{"commit-in-some-queues", "transactions", "none", "1s", []patch{
		{"quorum/internal/commit/commit.go", "func commitAtOnce(ctx context.Context, to Queues, t entry.Prepare, last []uint64) error {",
			`if defect { to.Call(ctx, t.Queues.IDs()[:1], &entry.Conclude{ID: t.ID, Verdict: entry.RollBack}) }`},
	}, history.Partial},
	{"last-decision-wins", "prepared", "none", "1s", []patch{
		{"quorum/internal/machine/coordinator.go", "func (q *Queue) resolve(command *entry.Resolve) Reply {", `if defect {
			if o := q.coordinator.open[command.ID]; o != nil {
				q.coordinator.change(o, func(o *OpenID) { o.Verdict = entry.Undecided })
			} else {
				return Reply{Result: verdictResult(command.Verdict)}
			}
		}`},
	}, history.TwoDecisions},
	{"packet-ids-forgotten", "mqtt", "none", "4s", []patch{
		{"mqtt/journal.go", "func (j *journal) restorePacketIDs(ids packetIDs) {", `if defect { ids.received = nil }`},
	}, history.Repeated},
}

func TestCheckerCatchesBrokenBrokers(t *testing.T) {
	t.Parallel()
	binary := buildBroken(t)
	for _, defect := range defects {
		t.Run(defect.name, func(t *testing.T) {
			t.Parallel()
			// A fault must hit a message at the right moment, so rounds go on until one does. The first nearly always has.
			logs := t.TempDir()
			output, ok := chaos(t, binary, []string{"DEFECT=" + defect.name}, "-seed", "1", "-round", defect.round, "-duration", "3m",
				"-workloads", defect.workloads, "-faults", defect.faults, "-logs", logs)
			if ok || !strings.Contains(output, " "+string(defect.caught)+": ") {
				t.Errorf("the run did not fail with %q", defect.caught)
			}
			kept, _ := filepath.Glob(filepath.Join(logs, "*", "node0.01.log"))
			if !regexp.MustCompile(`again: .*-seed \d+`).MatchString(output) || len(kept) != 1 {
				t.Error("a failure must print its seed and keep its logs")
			}
		})
	}
}

// buildBroken builds warren with every defect.
func buildBroken(t *testing.T) (binary string) {
	var patches []testcluster.Patch
	imported := map[string]bool{}
	for _, defect := range defects {
		for _, p := range defect.patches {
			if !imported[p.file] {
				imported[p.file] = true
				patches = append(patches, testcluster.Patch{File: p.file, Old: "\nimport ", New: "\nimport environment \"os\"\nimport "})
			}
			condition := fmt.Sprintf("if environment.Getenv(%q) == %q", "DEFECT", defect.name)
			code := strings.Replace(p.code, "if defect", condition, 1)
			patched := code + "\n" + p.anchor
			if strings.HasPrefix(p.anchor, "func ") {
				patched = p.anchor + "\n" + code
			}
			patches = append(patches, testcluster.Patch{File: p.file, Old: p.anchor, New: patched})
		}
	}
	return testcluster.BuildPatched(t, patches...)
}
