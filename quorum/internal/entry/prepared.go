package entry

import "github.com/warrenmq/warren/internal/codec"

// A PreparedID is the hash of a user's name and of the ID that this user has prepared messages under.
type PreparedID Key

// Code encodes or decodes the ID.
func (id *PreparedID) Code(c *codec.Coder) { c.Fixed(id[:]) }

// A Verdict is what has been decided for prepared work.
type Verdict uint8

// The verdicts.
const (
	Undecided Verdict = iota
	Commit
	RollBack
)

// Code encodes or decodes the verdict.
func (v *Verdict) Code(c *codec.Coder) { codec.Enum(c, "verdict", v, RollBack) }

// codeDecided is Code for a verdict that must not be Undecided.
func (v *Verdict) codeDecided(c *codec.Coder) {
	v.Code(c)
	if c.Decoding() && *v == Undecided {
		c.Input().Fail()
	}
}

// KeyOf is the key under which a coordinator remembers that the ID has had a verdict. No client can choose a
// de-duplication key that equals it, since it is not a hash as it comes.
func (id PreparedID) KeyOf(v Verdict) Key {
	id[len(id)-1] ^= byte(v)
	return Key(id)
}

func (id PreparedID) appendKeys(keys []Key) []Key {
	return append(keys, id.KeyOf(Commit), id.KeyOf(RollBack))
}

// Decide gives a queue the verdict for the messages that it holds under an ID. With none, it does nothing.
type Decide struct {
	ID      PreparedID
	Verdict Verdict
}

func (*Decide) op() op { return opDecide }

func (d *Decide) code(c *codec.Coder) {
	d.Verdict.codeDecided(c)
	d.ID.Code(c)
}

// The commands below are for a vhost's coordinator. All are safe to repeat.

// Enlist says that some queues hold messages under an ID, or are about to. Its body is such a message, without
// its own body. The reply has the verdict, if there is one already.
type Enlist struct {
	ID         PreparedID
	Queues     QueueList
	CheckAfter int64
	Checked    bool // the message names a queue for checks
}

func (*Enlist) op() op { return opEnlist }

func (e *Enlist) code(c *codec.Coder) {
	e.Queues.Code(c)
	codec.Int(c, &e.CheckAfter)
	c.Bool(&e.Checked)
	e.ID.Code(c)
}

// AppendKeys appends the keys that tell whether the ID has been decided.
func (e *Enlist) AppendKeys(keys []Key) []Key { return e.ID.appendKeys(keys) }

// Resolve gives an ID its verdict, unless it has one. The reply has the verdict that holds, and the queues
// that may not know it yet.
type Resolve struct {
	ID      PreparedID
	Verdict Verdict
}

func (*Resolve) op() op { return opResolve }

func (r *Resolve) code(c *codec.Coder) {
	r.Verdict.codeDecided(c)
	r.ID.Code(c)
}

// AppendKeys appends the keys that tell whether the ID has been decided.
func (r *Resolve) AppendKeys(keys []Key) []Key { return r.ID.appendKeys(keys) }

// Postpone says that what was due for an ID is being done: a check, or a repeat of its verdict. If it is still
// Due then, it is next due after a longer wait.
type Postpone struct {
	ID  PreparedID
	Due int64
}

func (*Postpone) op() op { return opPostpone }

func (p *Postpone) code(c *codec.Coder) {
	codec.Int(c, &p.Due)
	p.ID.Code(c)
}

// Delist says that all the queues of an ID have its verdict.
type Delist struct{ ID PreparedID }

func (*Delist) op() op { return opDelist }

func (d *Delist) code(c *codec.Coder) { d.ID.Code(c) }

// RestoreVerdict has a verdict from a backup remembered as if it had just been given, unless its ID has one.
// Key is a KeyOf.
type RestoreVerdict struct{ Key Key }

func (*RestoreVerdict) op() op { return opRestoreVerdict }

func (r *RestoreVerdict) code(c *codec.Coder) { c.Fixed(r.Key[:]) }

// IDFor is the ID whose verdict is restored, supposing that the verdict is v. The key alone does not tell.
func (r *RestoreVerdict) IDFor(v Verdict) PreparedID { return PreparedID(PreparedID(r.Key).KeyOf(v)) }

// AppendKeys appends the keys that tell whether the ID has been decided. They are the same whatever the verdict is.
func (r *RestoreVerdict) AppendKeys(keys []Key) []Key { return r.IDFor(Commit).appendKeys(keys) }
