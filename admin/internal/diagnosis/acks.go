package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/router"
)

const (
	// A consumer without a prefetch takes every message, so none is left ready to show that it hangs.
	// One that has several and settles none for stuckAfter makes its queue stuck.
	stuckAfter = 10 * time.Second
	// Any other may be at a long job, and is only mentioned, after slowAfter.
	slowAfter = time.Minute
)

func (k Consumer) hangs() bool { return k.NoPrefetch && k.Unacked > 1 && k.Quiet >= stuckAfter }

// acks looks for consumers that hold messages and settle none, and names the one that holds most.
func (e *checker) acks() {
	explained := slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Stuck })
	if explained || e.Queue.Type == router.Stream {
		return
	}
	stuck := slices.ContainsFunc(e.Consumers, Consumer.hangs)
	quiet := slices.DeleteFunc(slices.Clone(e.Consumers), func(k Consumer) bool {
		return !k.hangs() && (stuck || k.Quiet < slowAfter)
	})
	if len(quiet) == 0 {
		return
	}
	k := slices.MaxFunc(quiet, func(a, b Consumer) int { return cmp.Compare(a.Unacked, b.Unacked) })
	who := quote(k.Tag)
	if k.ClientName != "" {
		who += " of client " + quote(k.ClientName)
	}
	text := fmt.Sprintf("Consumer %s holds %s, and has acked none for %s.", who, countOf(uint64(k.Unacked), "message", "messages"), timetext.Duration(k.Quiet))
	if stuck {
		text += " It has no prefetch, so it goes on taking new ones."
	}
	if len(quiet) > 1 {
		text += " " + countOf(uint64(len(quiet)-1), "other consumer does", "other consumers do") + " not ack either."
	}
	e.find("no_ack", stuck, text)
}
