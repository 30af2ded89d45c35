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
