package router_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/warrenmq/warren/router/definitions"
)

func TestAStoredParameterOfAnyDepthCanBeExported(t *testing.T) {
	n, deep := newNode(t), strings.Repeat("[", 9999)+strings.Repeat("]", 9999)
	unleveled := record{32: record{1: "deep", 2: []byte(deep)}, 39: 0} // as 42d9be6 wrote it
	n.must(errOf(n.log.Propose(t.Context(), "", encodeCommand(t, unleveled))))
	equal(t, "it is stored whole", string(n.View().GlobalParameter("deep")) == deep, true)

	file, err := definitions.Source{}.Export(n.View(), "")
	n.must(err)
	defs, err := definitions.Parse(file, "")
	n.must(err)
	restored := newNode(t)
	n.must(errOf(restored.Import(t.Context(), defs, place)))
	var text string
	n.must(json.Unmarshal(restored.View().GlobalParameter("deep"), &text))
	equal(t, "its text is kept", text == deep, true)
}
