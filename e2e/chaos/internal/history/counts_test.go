package history

import (
	"strings"
	"testing"
)

func TestCounts(t *testing.T) {
	raced, checked := decided(), decided()
	raced.decide(rollBack, 25, Nacked)
	raced.decide(commit, 50, Confirmed)
	checked.Decisions[0].ForCheck = true
	interrupted := committed()
	interrupted.answer(Disconnected, 0, 1, 2)
	interrupted.Sessions[publishing].Interrupted = true

	var counts Counts
	for _, h := range []*History{keyed(), committed(), interrupted, handled(), raced, checked, rewound()} {
		counts.Add(h)
	}
	for _, want := range []string{
		"2 messages, 1 waited for their key",
		"1 committed, 0 refused, 0 abandoned, 3 of unknown outcome (2 by a fault; 2 had committed)",
		"1 inputs, 1 in more than one attempt",
		"2 IDs, 2 committed, 0 rolled back; 1 with racing decisions, 0 with a message that raced one, 1 left to the checks",
		"4 times, 1 repeats, 1 refused, 0 of unknown outcome (0 by a fault); 1 checks answered",
		"1, of 3 messages",
	} {
		if !strings.Contains(counts.String(), want) {
			t.Errorf("%q is not in:\n%v", want, &counts)
		}
	}
}
