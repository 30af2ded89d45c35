// Package incident remembers what a node has lately refused its clients, for whoever asks why an application fails.
//
// Its memory is bounded: repeats are counted as one, reasons are cut, and what was seen longest ago is evicted.
package incident

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
)

const (
	// A Log keeps so many distinct incidents. Those of clients without a login are kept apart, so that they cannot evict the rest.
	keptLogins = 100
	keptOthers = 200

	maxNameBytes   = 255
	maxReasonBytes = 1 << 10
)

// A Client is whoever did something, over AMQP or HTTP.
type Client struct {
	User       string
	Name       string // that it gave itself
	Connection string // the name of its AMQP connection; "" over HTTP
	From       netip.AddrPort
	File       string // in place of all the above, for the definitions that a node imports when it starts
}

// ClientName is the name in a client's properties, or else its MQTT client ID, or "".
func ClientName(properties field.Table) string {
	value, _ := properties.Get("connection_name")
	if value.IsVoid() {
		value, _ = properties.Get("client_id")
	}
	name, _ := value.Text()
	return Cut(name)
}

// Cut bounds a name that a client has chosen.
func Cut(name string) string { return cut(name, maxNameBytes) }

func cut(text string, bytes int) string {
	if len(text) > bytes {
		return strings.Clone(text[:bytes])
	}
	return text
}

// A Kind says what a refusal ended.
type Kind string

// The kinds.
const (
	Login      Kind = "login"
	Channel    Kind = "channel"
	Connection Kind = "connection"
	Request    Kind = "request" // over HTTP
	// Definitions ended nothing: an import kept a queue or an exchange that its file defines otherwise.
	Definitions Kind = "definitions"
)

// A Conflict refuses a declaration, and has all its differences, for which a reply text is too short.
type Conflict struct {
	Refusal     error // a *fault.Error
	Differences []Difference
}

func (c *Conflict) Error() string { return c.Refusal.Error() }
func (c *Conflict) Unwrap() error { return c.Refusal }

// A Difference is a property or an argument in which a declaration is unlike what exists.
type Difference struct {
	Name              string
	Received, Current *Setting // nil if not given
	Ignored           bool     // it is no reason to refuse
}

// A Setting is a value as a person reads it, with its AMQP type.
type Setting struct{ Value, Type string }

// SettingOf returns nil if the table lacks the name.
func SettingOf(t field.Table, name string) *Setting {
	if value, ok := t.Get(name); ok {
		return &Setting{fmt.Sprintf("%.*s", maxNameBytes, value), value.Type()}
	}
	return nil
}

// An Incident is a refusal and its repeats. The client is that of the last.
type Incident struct {
	Kind          Kind
	Code          reply.Code
	Reason, Vhost string
	Client        Client
	Differences   []Difference
	Count         uint64
	First, Last   time.Time
	// ByMinute counts the repeats in the minute of Last, and then in each minute before it.
	ByMinute [Window / time.Minute]uint64
}

// Window is how far back CountInWindow looks.
const Window = 15 * time.Minute

// CountInWindow counts the repeats of the Window before now. It may miss some in the earliest minute, and never counts an older one.
func (i *Incident) CountInWindow(now time.Time) (count uint64) {
	start := now.Add(-Window)
	switch {
	case i.First.After(start):
		return i.Count
	case !i.Last.After(start):
		return 0
	}
	for back, n := range i.ByMinute {
		if !i.Last.Truncate(time.Minute).Add(-time.Duration(back) * time.Minute).Before(start) {
			count += n
		}
	}
	return max(count, 1) // the last
}

// repeat makes i carry on from an earlier incident of its kind.
func (i *Incident) repeat(earlier *Incident) {
	i.Count, i.First = earlier.Count+1, earlier.First
	minutes := max(0, i.Last.Truncate(time.Minute).Sub(earlier.Last.Truncate(time.Minute))/time.Minute)
	if minutes < Window/time.Minute {
		copy(i.ByMinute[minutes:], earlier.ByMinute[:])
	}
}

// A repeatKey is what repeats share. It has no port, since a client that fails in a loop reconnects.
type repeatKey struct {
	kind                      Kind
	reason, vhost, user, name string
	host                      netip.Addr
}

// A Log holds a node's recent incidents. It is safe for concurrent use, and calls nothing while it is locked.
type Log struct {
	mu             sync.Mutex
	logins, others *simplelru.LRU[repeatKey, Incident]
}

// NewLog returns an empty log.
func NewLog() *Log {
	l := new(Log)
	l.logins, _ = simplelru.NewLRU[repeatKey, Incident](keptLogins, nil) // these fail only for a size below 1
	l.others, _ = simplelru.NewLRU[repeatKey, Incident](keptOthers, nil)
	return l
}

// Note records an error if it has a reply code. The vhost is "" if the client has entered none.
func (l *Log) Note(kind Kind, vhost string, client Client, err error, now time.Time) {
	refusal, ok := reply.From(err)
	if !ok {
		return
	}
	next := Incident{Kind: kind, Code: refusal.Code, Reason: cut(refusal.Cause(), maxReasonBytes), Vhost: vhost, Client: client, Count: 1, First: now, Last: now}
	if conflict, ok := errors.AsType[*Conflict](err); ok {
		next.Differences = conflict.Differences
	}
	kept, key := l.others, repeatKey{kind, next.Reason, vhost, client.User, client.Name, client.From.Addr()}
	if kind == Login || kind == Connection && client.User == "" {
		kept = l.logins
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, ok := kept.Get(key); ok {
		next.repeat(&last)
	}
	next.ByMinute[0]++
	kept.Add(key, next)
}

// Recent returns all that the log holds.
func (l *Log) Recent() (incidents []Incident) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, kept := range []*simplelru.LRU[repeatKey, Incident]{l.logins, l.others} {
		for _, key := range kept.Keys() {
			incident, _ := kept.Peek(key)
			incidents = append(incidents, incident)
		}
	}
	return incidents
}
