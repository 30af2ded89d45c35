package audit

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
)

func deletion(name string, class event.Class) *event.Event {
	return &event.Event{
		Kind: event.QueueDeleted, Vhost: "/", Name: name, Details: field.Table{event.Number("messages", 2)}, Class: class,
		Stamp: event.Stamp{Actor: event.Actor{Via: event.AMQP, User: "app", Address: "10.0.0.7:4100"}},
	}
}

type lines struct {
	sync.Mutex
	all []string
}

func (l *lines) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	l.all = append(l.all, text)
	return len(line), nil
}

func TestAFloodIsSummarizedAndHidesNoOtherClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out lines
		log := newEventLog(slog.New(slog.NewTextHandler(&out, nil)))
		for i := range 5000 {
			log.write(deletion(fmt.Sprint("t", i), event.Temporary))
		}
		log.write(deletion("orders\nlevel=ERROR", event.Removal))
		time.Sleep(time.Hour)

		out.Lock()
		defer out.Unlock()
		want := `"queue deleted" vhost=/ name="orders\nlevel=ERROR" user=app from=10.0.0.7:4100 via=amqp messages=2
"queue deleted, too often to log each" count=4900 vhosts=/ names="t100, t101, t102, t103, t104, ..." users=app from=10.0.0.7:4100 messages=9800`
		if got := strings.Join(out.all[logBurst:], "\n"); got != want {
			t.Errorf("after the first lines came\n%s\nwant\n%s", got, want)
		}
	})
}

func TestAMigrationsJournalIsNotLogged(t *testing.T) {
	var out lines
	log := newEventLog(slog.New(slog.NewTextHandler(&out, nil)))
	for _, kind := range []event.Kind{event.ParameterSet, event.ParameterCleared} {
		log.write(&event.Event{Kind: kind, Name: "warren-migrate.1", Class: event.Temporary})
		log.write(&event.Event{Kind: kind, Name: "cluster_name", Class: event.Administration})
	}
	if got := strings.Join(out.all, "\n"); len(out.all) != 2 || strings.Contains(got, "warren-migrate") {
		t.Errorf("the log has\n%s", got)
	}
}

type tally struct {
	prometheus.Counter
	count int
}

func (t *tally) Add(n float64) { t.count += int(n) }

func TestABufferDropsAndCountsWhileItsReaderIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dropped, handled, stuck := new(tally), 0, make(chan struct{})
		b := newBuffer(10*eventBytes, dropped)
		go b.Drain(t.Context(), func(_ context.Context, events []event.Event) {
			<-stuck
			handled += len(events)
		})
		for range 25 {
			b.add(event.Event{})
			synctest.Wait()
		}
		close(stuck)
		synctest.Wait()
		b.add(event.Event{})
		if err := b.awaitEmpty(t.Context()); err != nil || handled != 11 || dropped.count != 15 {
			t.Errorf("%d were handled and %d dropped (%v), want 11 and 15", handled, dropped.count, err)
		}
	})
}
