package mqttstate

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
)

// This file and snapshot.go are the stored format. A command and a snapshot each begin with its version.
const formatVersion = 1

// A command is the changes that one node has gathered, with its clock and its limits.
type command struct {
	now     time.Time
	limits  Limits
	changes []change
}

// A changeKind is stored, so a new one goes at the end.
type changeKind uint8

const (
	sweep changeKind = iota
	takeWills
	forgetWill
	retain
	claimID
	release
	subscribe
	unsubscribe
	deleteSession
	restoreRetained
	restoreSession
	mirrorRetained
	mirrorSession
	lastChangeKind = mirrorSession
)

// A change has those of its fields that code lists for its kind.
type change struct {
	kind     changeKind
	vhost    vhost
	clientID string
	token    token

	from          process
	willNumber    uint64
	retained      *Retained
	claim         *claim
	seen          token
	forbidden     []string
	at            time.Time
	expiry        time.Duration
	publishWill   bool
	subscriptions []Subscription
	filters       []string
	user          string
	queues        []string
}

func (ch *change) code(c *codec.Coder) {
	codec.Enum(c, "kind of change", &ch.kind, lastChangeKind)
	ch.vhost.code(c)
	codec.Text(c, &ch.clientID)
	switch ch.kind {
	case takeWills:
		ch.from.code(c)
		ch.token.process.code(c)
	case forgetWill:
		codec.Uint(c, &ch.willNumber)
	case retain, restoreRetained, mirrorRetained:
		made(c, &ch.retained).code(c)
	case claimID:
		made(c, &ch.claim).code(c)
		ch.seen.code(c)
		codeNames(c, &ch.forbidden)
	case release:
		ch.token.code(c)
		codeTime(c, &ch.at)
		codeDuration(c, &ch.expiry)
		c.Bool(&ch.publishWill)
	case subscribe:
		ch.token.code(c)
		codeSubscriptions(c, &ch.subscriptions)
	case unsubscribe:
		ch.token.code(c)
		codeNames(c, &ch.filters)
	case restoreSession, mirrorSession:
		codec.Text(c, &ch.user)
		codeDuration(c, &ch.expiry)
		codeNames(c, &ch.queues)
		codeSubscriptions(c, &ch.subscriptions)
	}
}

func (ch *change) encode() []byte {
	c := codec.Encoder(nil)
	ch.code(c)
	return c.Encoded()
}

func decodeChange(data []byte) (ch change, err error) {
	c := codec.Decoder(data)
	ch.code(c)
	return ch, c.Input().End()
}

func (cmd *command) codeHead(c *codec.Coder) {
	codeVersion(c)
	codeTime(c, &cmd.now)
	l := &cmd.limits
	codec.Int(c, &l.MaxSessions, &l.MaxRetained)
	codec.Int(c, &l.MaxRetainedBytes, &l.maxSubscriptionBytes, &l.maxWillBytes)
}

// encodeCommand takes changes that are encoded already.
func encodeCommand(now time.Time, limits Limits, changes [][]byte) []byte {
	c := codec.Encoder(nil)
	(&command{now: now, limits: limits}).codeHead(c)
	codec.List(c, &changes, func(encoded *[]byte) { c.Fixed(*encoded) })
	return c.Encoded()
}

func decodeCommand(data []byte) (*command, error) {
	c, cmd := codec.Decoder(data), new(command)
	cmd.codeHead(c)
	codec.List(c, &cmd.changes, func(ch *change) { ch.code(c) })
	if err := c.Input().End(); err != nil {
		return nil, fmt.Errorf("a command of MQTT's state is unknown to this release: %w", err)
	}
	return cmd, nil
}

// encodeOutcomes gives each outcome as the kind of its fault, or 0, and then the fault's cause.
func encodeOutcomes(outcomes []error) (b []byte) {
	for _, outcome := range outcomes {
		if refusal, refused := errors.AsType[*fault.Error](outcome); refused {
			b = codec.AppendBytes(append(b, byte(refusal.Kind)), refusal.Cause)
		} else {
			b = append(b, 0)
		}
	}
	return b
}

func readOutcome(r *codec.Reader) error {
	kind := fault.Kind(r.Byte())
	if kind == 0 {
		return r.Err()
	}
	cause := r.Text()
	if cause == ErrTakenOver.Error() {
		return ErrTakenOver
	}
	return &fault.Error{Kind: kind, Cause: cause}
}

func codeVersion(c *codec.Coder) {
	version := uint64(formatVersion)
	codec.Uint(c, &version)
	if version != formatVersion {
		c.Input().FailUnknown("format version", version)
	}
}

// made returns what p points to, which a decoder makes first.
func made[T any](c *codec.Coder, p **T) *T {
	if c.Decoding() {
		*p = new(T)
	}
	return *p
}

// codeNilable codes whether there is a value, and then the value.
func codeNilable[T any](c *codec.Coder, p **T, code func(*T, *codec.Coder)) {
	present := *p != nil
	c.Bool(&present)
	if present {
		code(made(c, p), c)
	}
}

// codeTime keeps milliseconds. 0 is the zero time.
func codeTime(c *codec.Coder, times ...*time.Time) {
	for _, t := range times {
		var milliseconds int64
		if !t.IsZero() {
			milliseconds = t.UnixMilli()
		}
		codec.Int(c, &milliseconds)
		if c.Decoding() && milliseconds != 0 {
			*t = time.UnixMilli(milliseconds)
		}
	}
}

// codeDuration keeps milliseconds too, so that a time which is reckoned from both survives a snapshot unchanged.
func codeDuration(c *codec.Coder, durations ...*time.Duration) {
	const longest = 200 * 365 * 24 * time.Hour // MQTT's "never" is 136 years
	for _, d := range durations {
		milliseconds := uint64(min(max(*d, 0), longest).Milliseconds())
		codec.Uint(c, &milliseconds)
		if milliseconds > uint64(longest.Milliseconds()) {
			c.Input().Fail()
		} else if c.Decoding() {
			*d = time.Duration(milliseconds) * time.Millisecond
		}
	}
}

func codeNames(c *codec.Coder, names *[]string) {
	codec.List(c, names, func(name *string) { codec.Text(c, name) })
}

func codeQoS(c *codec.Coder, qos *uint8) { codec.Enum(c, "QoS", qos, 2) }

// codeMessage gives a decoded message bytes of its own, so that it does not keep a whole command in memory.
func codeMessage(c *codec.Coder, m *message.Message) {
	var stored []byte
	if !c.Decoding() {
		stored = m.Append(nil)
	}
	c.Bytes(&stored)
	if !c.Decoding() {
		return
	}
	var err error
	if *m, err = message.Decode(bytes.Clone(stored)); err != nil {
		c.Input().Fail()
	}
}

func codeSubscriptions(c *codec.Coder, subscriptions *[]Subscription) {
	codec.List(c, subscriptions, func(s *Subscription) {
		codec.Text(c, &s.Filter, &s.SharedQueue)
		codeQoS(c, &s.QoS)
		codec.Enum(c, "retain handling", &s.RetainHandling, 2)
		c.Bool(&s.NoLocal, &s.RetainAsPublished)
		codec.Uint(c, &s.ID)
	})
}

func (v *vhost) code(c *codec.Coder) {
	codec.Text(c, &v.name)
	codec.Uint(c, &v.createdIndex)
}

func (p *process) code(c *codec.Coder) {
	codec.Uint(c, &p.node)
	codec.Uint(c, &p.incarnation)
}

func (t *token) code(c *codec.Coder) {
	t.process.code(c)
	codec.Uint(c, &t.number)
}

const tagWillDelegate codec.Tag = 1

func (w *Will) code(c *codec.Coder) {
	codec.Text(c, &w.Topic)
	codeMessage(c, &w.Message)
	codeQoS(c, &w.QoS)
	c.Bool(&w.Retain)
	codeDuration(c, &w.Delay, &w.Expiry)
	codec.Optional(c, tagWillDelegate, &w.Delegate, func() { codec.Text(c, &w.Delegate) })
}

func (r *Retained) code(c *codec.Coder) {
	codec.Text(c, &r.Topic)
	codeMessage(c, &r.Message)
	codeQoS(c, &r.QoS)
	codeTime(c, &r.Expires)
	stored := message.Microseconds(r.Stored)
	codec.Int(c, &stored)
	if c.Decoding() {
		r.Stored = message.Time(stored)
	}
}

func (cl *claim) code(c *codec.Coder) {
	cl.token.code(c)
	codec.Text(c, &cl.user)
	c.Bool(&cl.cleanStart, &cl.present)
	codeDuration(c, &cl.expiry)
	codeNames(c, &cl.queues)
	codeNilable(c, &cl.will, (*Will).code)
}
