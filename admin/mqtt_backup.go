package admin

import (
	"bytes"
	"math"
	"net/http"
	"time"

	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session/mqttstate"
)

// maxMQTTImportBytes is a batch of a restore, with the largest record that can end it.
const maxMQTTImportBytes = 2 * maxImportBytes

// exportState streams a vhost's retained messages and sessions.
func (h mqttHandlers) exportState(c *call) error {
	if c.stale {
		return unavailable("this node is out of touch with a majority of the cluster")
	}
	c.w.Header().Set("Content-Type", backupformat.ContentType)
	write := func(record backupformat.MQTTRecord) {
		if backupformat.WriteMQTT(c.w, &record) != nil {
			panic(http.ErrAbortHandler) // the only way left to say that the answer is not whole
		}
	}
	for r := range h.store.AllRetained(c.vhost()) {
		write(backupformat.MQTTRecord{Retained: retainedRecord(&r)})
	}
	for s := range h.store.SessionsToSave(c.vhost()) {
		write(backupformat.MQTTRecord{Session: sessionRecord(&s)})
	}
	return nil
}

// importState adds the exported retained messages and sessions that the vhost lacks, so it can be repeated.
func (h mqttHandlers) importState(c *call) error {
	for record, err := range backupformat.ReadMQTT(bytes.NewReader(c.received)) {
		if err != nil {
			return unreadable(err)
		}
		if record.Retained == nil {
			continue
		}
		if err := record.Retained.Check(); err != nil {
			return badRequest("%v", err)
		}
	}
	var commits []mqttstate.Commit
	for record := range backupformat.ReadMQTT(bytes.NewReader(c.received)) {
		if record.Retained != nil {
			commits = append(commits, h.store.RestoreRetained(c.ctx, c.vhost(), mqttstate.RetainedFrom(record.Retained)))
		} else {
			commits = append(commits, h.store.RestoreSession(c.ctx, c.vhost(), mqttstate.SessionFrom(record.Session)))
		}
	}
	err := awaitCommits(c, commits)
	if err == nil && len(commits) > 0 {
		h.audit.Record(c.ctx, event.Event{
			Kind: event.MQTTRestored, Vhost: c.vhost(), Details: field.Table{event.Number("records", int64(len(commits)))}, Class: event.Declaration,
		})
	}
	return c.done(err)
}

func retainedRecord(r *mqttstate.Retained) *backupformat.MQTTRetained {
	record := &backupformat.MQTTRetained{
		Topic: []byte(r.Topic), Message: *backupformat.From(&r.Message), QoS: r.QoS, Stored: message.Microseconds(r.Stored),
	}
	record.Message.Expires = message.Microseconds(r.Expires)
	return record
}

func sessionRecord(s *mqttstate.Session) *backupformat.MQTTSession {
	return &backupformat.MQTTSession{
		ClientID: []byte(s.ClientID), User: []byte(s.User), Expiry: uint32(min(s.Expiry/time.Second, math.MaxUint32)),
		Queues: each(s.Queues, func(name string) []byte { return []byte(name) }),
		Subscriptions: each(s.Subscriptions(), func(sub mqttstate.Subscription) backupformat.MQTTSubscription {
			return backupformat.MQTTSubscription{
				Filter: []byte(sub.Filter), QoS: sub.QoS, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished,
				RetainHandling: sub.RetainHandling, ID: sub.ID, SharedQueue: []byte(sub.SharedQueue),
			}
		}),
	}
}
