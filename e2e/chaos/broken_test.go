//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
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

// buildBroken builds warren with patched copies laid over its sources, which stay as they are.
func buildBroken(t *testing.T) (binary string) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, overlay := t.TempDir(), map[string]string{}
	for _, defect := range defects {
		for _, p := range defect.patches {
			path, err := filepath.Abs(filepath.Join("..", "..", p.file))
			check(err)
			source, err := os.ReadFile(cmp.Or(overlay[path], path))
			check(err)
			text := string(source)
			if strings.Count(text, p.anchor) != 1 {
				t.Fatalf("%s has changed: it must hold %q once, for the defect %s", p.file, p.anchor, defect.name)
			}
			if overlay[path] == "" {
				overlay[path] = filepath.Join(dir, fmt.Sprint(len(overlay), ".go"))
				text = strings.Replace(text, "\nimport ", "\nimport environment \"os\"\nimport ", 1)
				text += fmt.Sprintf("\nvar defect = environment.Getenv(\"DEFECT\") == %q\n", defect.name)
			}
			check(os.WriteFile(overlay[path], []byte(strings.Replace(text, p.anchor, p.code+"\n"+p.anchor, 1)), 0o600))
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": overlay})
	check(err)
	check(os.WriteFile(filepath.Join(dir, "overlay.json"), text, 0o600))
	// With the flags of the sound broker's build, it compiles only what the patches reach.
	binary = filepath.Join(dir, "warren")
	info, _ := debug.ReadBuildInfo()
	race := fmt.Sprint("-race=", slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
	build := exec.Command("go", "build", race, "-buildvcs=false", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "../../cmd/warren")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}
