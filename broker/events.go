package broker

import (
	"context"
	"time"

	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/work"
)

// flushEventsTimeout bounds the wait of a stopping node for its last events to leave it.
const flushEventsTimeout = time.Second

func (b *Broker) startPublishingEvents() {
	tasks := work.NewTasks()
	tasks.Go(func() { b.sessions.PublishEvents(tasks.Context()) })
	b.onClose(func() error {
		tasks.Stop(errStopped)
		return nil
	})
}

func (b *Broker) recordAlarm(a alarm.Alarm, raised bool) {
	e := event.Event{Kind: event.AlarmCleared, Details: field.Table{event.Text("source", a.Resource), event.Text("node", a.Node)}}
	if raised {
		e.Kind = event.AlarmSet
	}
	b.audit.Record(context.Background(), e)
}
