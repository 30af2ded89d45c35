package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

// An outage is a proxy in front of a node, behind which queues stop and come back.
type outage struct {
	node *node
	mu   sync.Mutex
	// states has the queues whose exports hang, each with the state in which it is listed.
	states  map[string]string
	exports map[string]int // how many of each queue have been asked for
	// onExport runs under the lock. It may begin the answer, which then hangs if the queue is in states.
	onExport func(w http.ResponseWriter, queue string, nth int)
}

func (o *outage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	queue, isExport := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/api/queues///"), "/backup")
	o.mu.Lock()
	if isExport {
		o.exports[queue]++
		o.onExport(w, queue, o.exports[queue])
	}
	_, hangs := o.states[queue]
	var list []map[string]string
	for name, state := range o.states {
		list = append(list, map[string]string{"vhost": "/", "name": name, "state": state})
	}
	o.mu.Unlock()
	switch {
	case r.URL.Path == "/api/queues":
		_ = json.NewEncoder(w).Encode(list)
	case hangs:
		<-r.Context().Done()
	default:
		httputil.NewSingleHostReverseProxy(o.node.api.URL()).ServeHTTP(w, r)
	}
}

func (o *outage) backup() *Archive {
	t, proxy := o.node.t, httptest.NewServer(o)
	defer proxy.Close()
	api, err := management.Remote("http://guest:guest@" + proxy.Listener.Addr().String())
	must(t, err)
	var stream bytes.Buffer
	_, err = newTaker(api, &stream, new(Progress), timeouts{outage: 200 * time.Millisecond, silence: 3 * time.Second, survey: 20 * time.Millisecond}).take(t.Context())
	must(t, err)
	archive, err := OpenStream("the pipe", &stream, t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, archive.Close()) })
	return archive
}

func TestABackupPassesOverWhatHasStoppedAndSaysSo(t *testing.T) {
	t.Parallel()
	old := start(t)
	o := &outage{node: old, states: map[string]string{"6-silent": "running"}, exports: map[string]int{}}
	for _, queue := range []string{"1-fine", "2-midway", "3-late", "4-returns", "5-a", "5-b", "5-c", "6-silent"} {
		old.declare(queue, nil)
		old.publish("", queue, "first")
		old.publish("", queue, "second")
	}
	for _, queue := range []string{"4-returns", "5-a", "5-b", "5-c"} {
		o.states[queue] = "minority"
	}
	first := old.export("2-midway")[0]
	o.onExport = func(w http.ResponseWriter, queue string, nth int) {
		switch {
		case queue == "2-midway" && nth == 1:
			o.states[queue] = "down"
			_ = errors.Join(backupformat.Write(w, first), http.NewResponseController(w).Flush())
		case queue == "3-late" && nth == passes:
			o.states[queue] = "stopped"
		case queue == "6-silent":
			delete(o.states, "4-returns")
		}
	}
	archive, fresh := o.backup(), start(t)
	report, err := archive.Restore(t.Context(), fresh.api, Options{}, new(Progress))
	must(t, err)

	var got []string
	for _, m := range report.Missed {
		got = append(got, fmt.Sprint(m.Name, " ", m.Saved, " ", m.Reason))
	}
	const want = "2-midway 1 it has no leader, 3-late 2 it has no leader, 5-a 0 it has no leader, 5-b 0 it has no leader, " +
		"5-c 0 it has no leader, 6-silent 0 its leader does not answer"
	if strings.Join(got, ", ") != want || archive.manifest.Version != incompleteVersion {
		t.Errorf("version %d has missed %q", archive.manifest.Version, got)
	}
	if o.exports["5-b"] >= passes || o.exports["6-silent"] != 1 {
		t.Errorf("it has waited again for queues that it knew to have stopped: %v", o.exports)
	}
	for _, queue := range []string{"1-fine", "3-late", "4-returns"} {
		fresh.holds(queue, "first", "second")
	}
	fresh.holds("2-midway", "first")
	fresh.holds("5-a")

	report, err = archive.Restore(t.Context(), old.api, Options{Vhost: "/", Queues: []string{"1-fine"}, Append: true}, new(Progress))
	if err != nil || len(report.Missed) > 0 {
		t.Errorf("the restore of a queue that is whole reports %v and %v", report.Missed, err)
	}
}

type fullPipe struct{ bytes.Buffer }

var errFullPipe = errors.New("no room")

func (p *fullPipe) Write(data []byte) (int, error) {
	if p.Len() > 0 {
		return 0, errFullPipe
	}
	return p.Buffer.Write(data)
}

func TestAStreamThatFailsIsNoBackup(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.declare("large", nil)
	for range 3 {
		old.publishWith("", "large", "", map[string]any{"padding": strings.Repeat("x", 10_000)})
	}
	var pipe fullPipe
	if missed, err := Stream(t.Context(), old.api, &pipe, new(Progress)); !errors.Is(err, errFullPipe) || missed != nil {
		t.Fatalf("it has missed %v, and failed with %v", missed, err)
	}
	if _, err := OpenStream("the pipe", &pipe, t.TempDir()); err == nil || !strings.Contains(err.Error(), "cut off") {
		t.Errorf("what was written opens with %v", err)
	}
}
