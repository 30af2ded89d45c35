package auth

import (
	"cmp"
	"hash/maphash"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/internal/tree"
)

// A Right is a kind of access to a queue, an exchange or a topic.
type Right uint8

// The rights.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// A Permission lets a user enter a vhost, and has a pattern for the names that each right covers. "" covers none.
type Permission struct {
	User, Vhost            string
	Configure, Write, Read string
}

// FullPermission covers everything in a vhost.
func FullPermission(user, vhost string) Permission {
	return Permission{User: user, Vhost: vhost, Configure: ".*", Write: ".*", Read: ".*"}
}

// A TopicPermission limits the keys with which a user publishes to a topic
// exchange (Write) and binds to it (Read). In its patterns, {username} and
// {vhost} stand for those names, and {client_id} for the ID of an MQTT client.
type TopicPermission struct {
	User, Vhost, Exchange string
	Write, Read           string
}

// Check refuses a pattern that is not valid.
func (p Permission) Check() error {
	rules := newResourceRules(p).patterns
	return cmp.Or(checkPattern(Configure, rules[Configure]), checkPattern(Write, rules[Write]), checkPattern(Read, rules[Read]))
}

// Check refuses a pattern that is not valid.
func (p TopicPermission) Check() error {
	rules := newTopicRules(p).patterns
	return cmp.Or(checkPattern(Write, rules[Write]), checkPattern(Read, rules[Read]))
}

func checkPattern(right Right, p *pattern.Pattern) error {
	if err := p.Check(); err != nil {
		return fault.Errorf(fault.PreconditionFailed, "invalid %s permission: %v", right, err)
	}
	return nil
}

func newPattern(source string) *pattern.Pattern { return pattern.New(cmp.Or(source, "^$")) }

type resourceRules struct {
	Permission
	patterns [3]*pattern.Pattern // by Right
	writable nameCache
}

func newResourceRules(p Permission) *resourceRules {
	return &resourceRules{Permission: p, patterns: [...]*pattern.Pattern{newPattern(p.Configure), newPattern(p.Write), newPattern(p.Read)}}
}

// A nameCache remembers names that may be written to, since every publish asks. It is local to this node.
// A name has one slot, and takes it from whichever had it.
type nameCache [32]atomic.Pointer[string]

var slotSeed = maphash.MakeSeed()

func (c *nameCache) slot(name string) *atomic.Pointer[string] {
	return &c[maphash.String(slotSeed, name)%uint64(len(c))]
}

func (c *nameCache) has(name string) bool {
	known := c.slot(name).Load()
	return known != nil && *known == name
}

func (c *nameCache) add(name string) { c.slot(name).Store(new(strings.Clone(name))) }

// allows does not keep name.
func (r *resourceRules) allows(right Right, name string) (bool, error) {
	if r == nil {
		return false, nil
	}
	p := r.patterns[right]
	if right != Write || p.MatchesAll() {
		return p.Match(name)
	}
	if r.writable.has(name) {
		return true, nil
	}
	allowed, err := p.Match(name)
	if allowed {
		r.writable.add(name)
	}
	return allowed, err
}

type topicRules struct {
	TopicPermission
	patterns [3]*pattern.Pattern // by Right
}

// newTopicRules quotes the names that it fills in, or the user "a.b" would also get the topics of "a-b".
// variables are further pairs of a variable and its quoted value.
func newTopicRules(p TopicPermission, variables ...string) *topicRules {
	expand := strings.NewReplacer(append(variables, "{username}", regexp.QuoteMeta(p.User), "{vhost}", regexp.QuoteMeta(p.Vhost))...).Replace
	return &topicRules{p, [...]*pattern.Pattern{newPattern(""), newPattern(expand(p.Write)), newPattern(expand(p.Read))}}
}

const clientIDVariable = "{client_id}"

// quoteClientID matches nothing for an ID with a wildcard, or the client "#" could subscribe to the topics of all.
// A / becomes the . that it is in a routing key.
func quoteClientID(clientID string) string {
	if strings.ContainsAny(clientID, "#+*") {
		return "(?!)"
	}
	return regexp.QuoteMeta(strings.ReplaceAll(clientID, "/", "."))
}

// topicsForClient fills in {client_id}.
func topicsForClient(topics tree.Map[string, *topicRules], clientID string) tree.Map[string, *topicRules] {
	for exchange, rules := range topics.All {
		if strings.Contains(rules.Write, clientIDVariable) || strings.Contains(rules.Read, clientIDVariable) {
			topics = topics.With(exchange, newTopicRules(rules.TopicPermission, clientIDVariable, quoteClientID(clientID)))
		}
	}
	return topics
}
