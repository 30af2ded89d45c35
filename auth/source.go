package auth

import (
	"context"
	"net/netip"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

// The names of the sources, as settings, errors and metrics have them.
const (
	Internal = "internal" // the users of the State
	OAuth2   = "oauth2"
	LDAP     = "ldap"
	HTTP     = "http"
)

// A Source checks logins outside the cluster. It is safe for concurrent use.
//
// Its methods return an error from [Refuse] when it has decided against a login. Any other error says that it could not
// decide, and marks it as failing. Operators read both, so neither may hold a secret. The chain bounds how many calls
// run at once, gives each a deadline, caches answers, and puts the source's name before its errors.
type Source interface {
	Traits() Traits
	// Authenticate checks a login's secret, which is never empty.
	Authenticate(ctx context.Context, login Login) (*Identity, error)
	// Lookup returns what a user may do who was vouched for otherwise: by a certificate, by another source, or earlier.
	// The login has a secret only if another source has just accepted that, and this one takes its kind.
	Lookup(ctx context.Context, login Login) (*Identity, error)
}

// An Authorizer is a Source that is asked about each vhost, resource and topic. Its identities have no Grants.
type Authorizer interface {
	Source
	// Authorize returns nil to allow.
	Authorize(ctx context.Context, question Question) error
}

// Refuse returns a source's decision against a login or a question, with its reason.
func Refuse(format string, args ...any) error {
	return fault.Errorf(fault.AccessRefused, format, args...)
}

// Traits are what the chain must know of a source.
type Traits struct {
	Name    string // OAuth2, LDAP or HTTP
	Secrets Secrets
	// Timeout bounds one call, and is 5 s if 0. MaxCalls bounds those that run at once, and is 64 if 0.
	Timeout  time.Duration
	MaxCalls int
}

// Secrets say what a source is shown. A token is a secret that has the form of a JWT.
type Secrets uint8

// The kinds of secrets.
const (
	Passwords Secrets = iota
	Tokens
	// AnySecret is passwords, and tokens too if the chain has no source for Tokens.
	AnySecret
)

// A Login is what a client offers.
type Login struct {
	Name, Secret string
	From         netip.Addr
	// Vhost and ClientID are those of an MQTT client.
	Vhost, ClientID string
	// Certified says that Name needs no secret, as it is that of a verified certificate.
	Certified bool
	// Anonymous, with Certified, says that Name is the node's anonymous user, for whom no outside source may vouch.
	Anonymous bool
	// Bearer says that Secret came as a token, with no name.
	Bearer bool
}

// An Identity is a source's answer to a login. Nobody changes it afterwards.
type Identity struct {
	Name string
	// Provider is set if a further provider of the source has vouched for the name. Each provider has names of its own.
	Provider string
	Tags     Tags
	Grants   []Grant
	Expires  time.Time // zero for never
	// CanLookup says that Lookup, with the name alone, tells later what has become of the identity. Its connections, links
	// and console sessions then follow the source. Otherwise they keep these tags and grants.
	CanLookup bool
}

// A Grant lets an identity into the vhosts that match, and gives it one right there. Grants add up.
//
// Each text is a regular expression as in a Permission, which matches anywhere unless it is anchored. In Name and Key,
// {username}, {vhost} and {client_id} stand for those names. regexp.QuoteMeta keeps a value from being taken for one.
type Grant struct {
	Right Right  `cbor:"1,keyasint"`
	Vhost string `cbor:"2,keyasint"`
	// Name covers queues and exchanges. "" covers none.
	Name string `cbor:"3,keyasint,omitempty"`
	// Key covers the routing keys of those that are topic exchanges. "" covers all.
	Key string `cbor:"4,keyasint,omitempty"`
}

// A Subject is what a Question is about.
type Subject uint8

// The subjects.
const (
	VhostSubject Subject = iota
	QueueSubject
	ExchangeSubject
	TopicSubject
)

func (s Subject) String() string { return [...]string{"vhost", "queue", "exchange", "topic"}[s] }

// A Question asks an Authorizer whether a user may do one thing.
type Question struct {
	Subject  Subject
	User     string
	Tags     Tags
	Vhost    string
	ClientID string     // of an MQTT client
	From     netip.Addr // for a vhost; not valid for a link or a will
	Right    Right      // but for a vhost
	Name     string     // of the queue or the exchange. The default exchange is amq.default
	Key      string     // for a topic
}

// A Chain says where logins are checked. The zero Chain has the internal users alone.
type Chain struct {
	// Entries are tried in order.
	Entries []ChainEntry
	// CacheTTL is how long an answer is kept, and is 15 s if 0. Those to questions always are, as are
	// the lookups for open connections, links and console sessions.
	CacheTTL      time.Duration
	CacheRefusals bool
}

// A ChainEntry has the source that checks who a user is, and the one that says what the user may do. Usually they are
// the same. nil stands for the internal users. Sources of the same name must be the same.
type ChainEntry struct {
	Authn, Authz Source
	// Cached keeps the answers to logins too, as RabbitMQ's cache back end does.
	Cached bool
}
