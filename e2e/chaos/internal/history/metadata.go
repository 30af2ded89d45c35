package history

import (
	"maps"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"
)

// A Verb is what an Operation does to its object.
type Verb string

// The verbs. A binding is declared by bind, deleted by unbind, and looked for with a mandatory publish.
const (
	Declare Verb = "declare"
	Delete  Verb = "delete"
	Look    Verb = "look"
)

// A Result is the answer to an Operation.
type Result string

// The results.
const (
	Unknown  Result = "" // the connection closed: it may take effect at any later time, or never
	OK       Result = "ok"
	Conflict Result = "conflict" // a declare found another variant
	Absent   Result = "absent"   // a look found nothing
)

// An Operation is one call on a queue, an exchange or a binding.
type Operation struct {
	Object  string
	Verb    Verb
	Variant int // of a declare, from 1: unequal variants are not equivalent
	Session int

	Called, Returned Time
	Result           Result
}

// object is the model of one name. Its state is the variant that exists, or 0.
var object = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		variant, op := state.(int), input.(Operation)
		want := OK
		switch {
		case op.Verb == Delete:
			variant = 0
		case op.Verb == Look && variant == 0:
			want = Absent
		case op.Verb == Declare && variant == 0:
			variant = op.Variant
		case op.Verb == Declare && variant != op.Variant:
			want = Conflict
		}
		return op.Result == want || op.Result == Unknown, variant
	},
}

// checkMetadata demands that the changes to each object are linearizable, and that each look fits among
// them. Looks are not held to each other: a change is promised on every node once it has returned, and
// until then one node may show it before another.
func (v *verdict) checkMetadata(operations []Operation) {
	changes, looks := map[string][]porcupine.Operation{}, map[string][]porcupine.Operation{}
	for _, op := range operations {
		call := porcupine.Operation{Input: op, Call: int64(op.Called), Return: int64(op.Returned)}
		if op.Result == Unknown {
			call.Return = math.MaxInt64
		}
		if op.Verb != Look {
			changes[op.Object] = append(changes[op.Object], call)
		} else if op.Result != Unknown {
			looks[op.Object] = append(looks[op.Object], call)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if !porcupine.CheckOperations(object, changes[name]) {
			v.add(NotLinearizable, "no order of the %d changes to %s explains their answers", len(changes[name]), name)
			delete(looks, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(looks)) {
		for _, look := range looks[name] {
			if op := look.Input.(Operation); !porcupine.CheckOperations(object, append(slices.Clip(changes[name]), look)) {
				v.add(StaleRead, "a look for %s at %v was answered %q", name, op.Called, op.Result)
			}
		}
	}
}
