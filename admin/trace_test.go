package admin

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

func TestALongTraceKeepsTheLatestMessagesAndNamesTheQueuesOfTheOthers(t *testing.T) {
	named := func(name string) *router.Queue {
		return &router.Queue{QueueDeclaration: router.QueueDeclaration{Name: name}}
	}
	trace := quorum.Trace{Incomplete: []*router.Queue{named("a,b\r\n"), named("q00")}}
	for i := range 30 {
		trace.Messages = append(trace.Messages, quorum.Traced{Queue: named(fmt.Sprintf("q%02d", i)), Story: make([]quorum.Event, 2)})
	}
	trace = keepLatest(trace, 5)
	if len(trace.Messages) != 2 || trace.Messages[0].Queue.Name != "q28" {
		t.Errorf("kept %v", trace.Messages)
	}
	w := httptest.NewRecorder()
	reportIncomplete(&call{w: &answerWriter{ResponseWriter: w}}, trace.Incomplete)
	names := strings.Split(w.Header().Get("Warren-Incomplete-Queues"), ",")
	if w.Header().Get("Warren-Incomplete") != "29" || len(names) != maxIncompleteNames || names[0] != "a%2Cb%0D%0A" || names[2] != "q01" {
		t.Error(w.Header())
	}
}

func TestSearchesHaveSlotsOfTheirOwn(t *testing.T) {
	searches := map[string]bool{"trace/{vhost}": true, "queues/{vhost}/{name}/rewind": true}
	for _, r := range routes(new(handlers), 0) {
		if got := classOf(new(call), &r) == searchCall; got != searches[r.pattern] {
			t.Errorf("%s %s takes a slot of the searches: %v", r.method, r.pattern, got)
		}
	}
}
