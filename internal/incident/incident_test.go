package incident

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/reply"
)

func TestRepeatsMergeAndRefusedLoginsEvictNothingElse(t *testing.T) {
	log := NewLog()
	for i := range 3 {
		client := Client{User: "app", From: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i))}
		log.Note(Channel, "/", client, reply.Errorf(reply.NotFound, "%s", strings.Repeat("x", 5000)), time.Unix(int64(i), 0))
	}
	log.Note(Channel, "/", Client{}, errors.New("no refusal"), time.Time{})
	for i := range 1000 {
		log.Note(Login, "", Client{User: fmt.Sprint(i)}, reply.Errorf(reply.AccessRefused, "no such user"), time.Time{})
	}
	recent := log.Recent()
	if last := recent[len(recent)-1]; len(recent) != keptLogins+1 || last.Count != 3 || last.Last.Sub(last.First) != 2*time.Second || len(last.Reason) != maxReasonBytes {
		t.Errorf("of %d, the last is %.300v", len(recent), last)
	}
}

func TestOnlyRepeatsInTheWindowCount(t *testing.T) {
	log, start := NewLog(), time.Unix(6030, 0)
	for _, step := range []struct {
		after   time.Duration
		repeats int
		want    uint64
	}{
		{0, 40, 40},
		{10 * time.Minute, 2, 42},
		{Window, 1, 3},
		{Window + 11*time.Minute, 0, 1},
		{2 * Window, 0, 0},
		{10 * Window, 2, 2},
		{10*Window - time.Minute, 1, 3}, // the clock was put back
	} {
		now := start.Add(step.after)
		for range step.repeats {
			log.Note(Login, "", Client{}, reply.Errorf(reply.AccessRefused, "no such user"), now)
		}
		if got := log.Recent()[0].CountInWindow(now); got != step.want {
			t.Errorf("after %v it counts %d, want %d", step.after, got, step.want)
		}
	}
}
