package miss

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// maxFaults is how many faults one sentence names.
const maxFaults = 3

// Headers scores a binding that needs all of some terms, or any one.
func (m *Message) Headers(terms field.Table, anyOne bool) Miss {
	if len(terms) == 0 {
		return Miss{2 * unrelated, func() string {
			return "it needs any one of its headers and names none; those that start with `x-` count only under `any-with-x`"
		}}
	}
	var faults []Miss
	var sum int
	for _, term := range terms {
		if fault := m.term(term); fault.Distance > 0 {
			faults, sum = append(faults, fault), sum+fault.Distance
		}
	}
	slices.SortStableFunc(faults, func(a, b Miss) int { return cmp.Compare(a.Distance, b.Distance) })
	var lead string
	if anyOne && len(faults) > 1 {
		sum, lead = faults[0].Distance, "any one header would do, but "
	}
	return Miss{sum, func() string {
		var clauses []string
		for _, fault := range faults[:min(len(faults), maxFaults)] {
			clauses = append(clauses, fault.Why())
		}
		if more := len(faults) - maxFaults; more > 0 {
			clauses = append(clauses, "and "+number(more)+" more")
		}
		return lead + strings.Join(clauses, "; ")
	}}
}

func (m *Message) term(want field.Entry) Miss {
	have, found := m.headers.Get(want.Name)
	switch {
	case !found:
		return m.absent(want.Name)
	case want.Value.IsVoid() || want.Value.Equal(have):
		return Miss{}
	}
	wanted, had := want.Value.String(), have.String()
	if wanted == had {
		return Miss{slip, func() string {
			return fmt.Sprintf("the header %s must be %s as %s, not as %s", show(want.Name), show(wanted), kind(want.Value), kind(have))
		}}
	}
	distance, how := compare(wanted, had)
	return Miss{min(distance, gap), func() string {
		return fmt.Sprintf("the header %s must be %s, not %s%s", show(want.Name), show(wanted), show(had), how)
	}}
}

func (m *Message) absent(name string) Miss {
	for _, header := range m.headers {
		if distance, how := compare(name, header.Name); distance < unrelated {
			return Miss{distance, func() string {
				return fmt.Sprintf("the message has no header %s, but %s%s", show(name), show(header.Name), how)
			}}
		}
	}
	return Miss{unrelated, func() string { return "the message has no header " + show(name) }}
}

func kind(v field.Value) string {
	if _, ok := v.Text(); ok {
		return "a string"
	}
	if _, ok := v.Int(); ok {
		return "an integer"
	}
	return "the type " + v.Type()
}
