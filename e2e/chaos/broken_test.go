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

// A patch puts code in front of the one place in a source file that holds the anchor.
type patch struct{ file, anchor, code string }

// Each defect is compiled into a copy of the broker that exists only in this test. They share one build,
// and the variable DEFECT turns one on.
var defects = []struct {
	name, faults string
	patches      []patch
	caught       history.Rule
}{
	{"confirm-before-commit", "kill-all,slow", []patch{
		{"quorum/publish.go", "\tl.expect(w)\n", `if defect && w.confirmer != nil { go w.confirmer.Confirm([]uint64{w.tag}, true); w.confirmer = nil }`},
	}, history.Lost},
	{"no-deduplication", "flapping", []patch{
		{"quorum/internal/machine/lane.go", "\tif b.First > l.applied+1", `if defect { l.applied = min(l.applied, b.First-1) }`},
		{"quorum/internal/machine/lane.go", "\ta := q.Answer(b.Lane)\n", `if defect && q.Answer(b.Lane).State == Open { return true }`},
	}, history.UnflaggedRepeat},
}

func TestCheckerCatchesBrokenBrokers(t *testing.T) {
	t.Parallel()
	binary := buildBroken(t)
	for _, defect := range defects {
		t.Run(defect.name, func(t *testing.T) {
			t.Parallel()
			// A fault must hit a message at the right moment, so rounds go on until one does. The first nearly always has.
			logs := t.TempDir()
			output, ok := chaos(t, binary, []string{"DEFECT=" + defect.name}, "-seed", "1", "-round", "5s", "-duration", "3m", "-faults", defect.faults, "-logs", logs)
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
			patches = append(patches, testcluster.Patch{File: p.file, Old: p.anchor, New: strings.Replace(p.code, "if defect", condition, 1) + "\n" + p.anchor})
		}
	}
	return testcluster.BuildPatched(t, patches...)
}
