package router_test

import (
	"bytes"
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/router"
)

func readHexLines(t *testing.T, path string) (lines [][]byte) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.FieldsSeq(string(text)) {
		data, err := hex.DecodeString(line)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, data)
	}
	return lines
}

// The code of 42d9be6 wrote both files: a log, and the snapshot that it led to. Some of the commands were
// overtaken by others, and refused when they were applied. Never rewrite these files.
func TestWhat42d9be6StoredGivesTheSameState(t *testing.T) {
	want := readHexLines(t, "testdata/42d9be6-snapshot.hex")[0]
	replayed, restored := newNode(t), newNode(t)
	for _, command := range readHexLines(t, "testdata/42d9be6-log.hex") {
		replayed.must(errOf(replayed.log.Propose(t.Context(), "", command)))
	}
	restored.must(restored.section.Restore(bytes.NewReader(want)))
	for what, n := range map[string]*node{"log": replayed, "snapshot": restored} {
		equal(t, "the state from the "+what+" is the same", bytes.Equal(n.snapshot(), want), true)
		n.must(n.login("admin", "secret", "192.0.2.1"))
		n.routes("later", "a.b", "plain+")
		equal(t, "the event exchange, which 42d9be6 lacked, exists", n.hasExchange(router.EventExchange), true)
	}
}
