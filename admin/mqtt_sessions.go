package admin

import (
	"time"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/mqttstate"
)

// mqttHandlers show and delete MQTT's sessions and retained messages, and back them up.
type mqttHandlers struct {
	store   *mqttstate.Store
	members *cluster.Members
	auth    *auth.Service
	audit   *audit.Recorder
}

type mqttSession struct {
	Vhost             string             `json:"vhost"`
	ClientID          string             `json:"client_id"`
	User              string             `json:"user"`
	Connected         bool               `json:"connected"`
	Node              string             `json:"node,omitempty"`
	ExpirySeconds     int64              `json:"session_expiry_interval"`
	DisconnectedAt    int64              `json:"disconnected_at,omitempty"`
	ExpiresAt         int64              `json:"expires_at,omitempty"`
	Queues            []string           `json:"queues"`
	SubscriptionCount int                `json:"subscription_count"`
	Subscriptions     []mqttSubscription `json:"subscriptions,omitzero"` // not in a list
	Will              *mqttWill          `json:"will,omitempty"`
}

func (s *mqttSession) Key() (vhost, name string) { return s.Vhost, s.ClientID }
func (s *mqttSession) Aliases() []string         { return []string{s.User} }

type mqttSubscription struct {
	Filter            string `json:"filter"`
	QoS               uint8  `json:"qos"`
	NoLocal           bool   `json:"no_local"`
	RetainAsPublished bool   `json:"retain_as_published"`
	RetainHandling    uint8  `json:"retain_handling"`
	ID                uint32 `json:"id,omitempty"`
	SharedQueue       string `json:"shared_queue,omitempty"`
}

// An mqttWill has no payload, which only its subscribers may see.
type mqttWill struct {
	Topic        string `json:"topic"`
	QoS          uint8  `json:"qos"`
	Retain       bool   `json:"retain"`
	DelaySeconds int64  `json:"delay_interval"`
	DueAt        int64  `json:"due_at,omitempty"`
}

func (h mqttHandlers) nodeNames() map[cluster.NodeID]string {
	names := map[cluster.NodeID]string{}
	for _, member := range h.members.List() {
		names[member.ID] = member.Name
	}
	return names
}

func newMQTTSession(c *call, s *mqttstate.Session, nodeNames map[cluster.NodeID]string) *mqttSession {
	described := &mqttSession{
		Vhost: s.Vhost, ClientID: s.ClientID, User: s.User, Connected: s.Node != 0, Node: nodeNames[s.Node],
		ExpirySeconds: int64(s.Expiry / time.Second), DisconnectedAt: milliseconds(s.Disconnected), ExpiresAt: milliseconds(s.Expires),
		Queues: []string{}, SubscriptionCount: s.SubscriptionCount(),
	}
	for _, name := range s.Queues {
		if _, err := c.view.Queue(s.Vhost, name, router.Owner{}); err == nil {
			described.Queues = append(described.Queues, name)
		}
	}
	if w := s.Will; w != nil {
		described.Will = &mqttWill{w.Topic, w.QoS, w.Retain, int64(w.Delay / time.Second), milliseconds(s.WillDue)}
	}
	return described
}

func (h mqttHandlers) listSessions(c *call) error {
	var all []*mqttSession
	nodeNames := h.nodeNames()
	for _, vhost := range c.vhosts(contentsScope) {
		for s := range h.store.Sessions(vhost.Name) {
			all = append(all, newMQTTSession(c, &s, nodeNames))
		}
	}
	return sendList(c, all)
}

func (h mqttHandlers) findSession(c *call) (mqttstate.Session, error) {
	s, found := h.store.Session(c.vhost(), c.name())
	if !found {
		return s, notFound("no MQTT session of client ID '%.200s' in vhost '%s'", c.name(), c.vhost())
	}
	return s, nil
}

func (h mqttHandlers) getSession(c *call) error {
	s, err := h.findSession(c)
	if err != nil {
		return err
	}
	described := newMQTTSession(c, &s, h.nodeNames())
	described.Subscriptions = each(s.Subscriptions(), func(sub mqttstate.Subscription) mqttSubscription {
		return mqttSubscription{sub.Filter, sub.QoS, sub.NoLocal, sub.RetainAsPublished, sub.RetainHandling, sub.ID, sub.SharedQueue}
	})
	return send(c, described)
}

// deleteSession needs the right to delete each queue that the session can have, other than Warren's own.
func (h mqttHandlers) deleteSession(c *call) error {
	s, err := h.findSession(c)
	if err != nil {
		return err
	}
	guard := guardOf(c, h.auth, c.vhost())
	if err := guard.Enter(); err != nil {
		return denied("%v", err)
	}
	for _, name := range s.Queues {
		if err := guard.Queue(auth.Configure, name); err != nil && !router.Reserved(name) {
			return err
		}
	}
	err = h.store.DeleteSession(c.ctx, s)
	if err == nil {
		h.audit.Record(c.ctx, event.Event{
			Kind: event.MQTTSessionDeleted, Vhost: s.Vhost, Name: s.ClientID, Details: field.Table{event.Text("of_user", s.User)}, Class: event.Removal,
		})
	}
	return c.done(err)
}
