package router_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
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

func TestABackupOf42d9be6MayHoldAParameterOfAnyDepth(t *testing.T) {
	n, deep := newNode(t), strings.Repeat("[", 100)+strings.Repeat("]", 100)
	load := func(heading string) (*router.Plan, error) {
		indented := strings.ReplaceAll(deep, "[", "[\n  ")
		defs, err := definitions.Parse([]byte(`{`+heading+`"global_parameters": [{"name": "deep", "value": `+indented+`}]}`), "")
		n.must(err)
		return n.Import(t.Context(), defs, place)
	}
	n.fails(errOf(load("")), fault.PreconditionFailed, "nothing was imported: global parameter 'deep': the value of global parameter 'deep' is nested more than 64 deep")

	plan, err := load(`"product_name": "Warren",`)
	n.must(err)
	equal(t, "remarks", len(plan.Ignored), 1)
	equal(t, "the value", string(n.View().GlobalParameter("deep")), `"`+deep+`"`)
}
