package session

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session/internal/quota"
)

// quotaTimeout bounds the wait for a place under a cluster-wide limit.
const quotaTimeout = 5 * time.Second

// An identity is who a connection is, and where. The index tells a vhost from a later one of the same name.
type identity struct {
	client incident.Client
	// user is the principal's Owner, or before that the name that the client has offered.
	user, vhost       string
	vhostCreatedIndex uint64
	principal         *auth.Principal // as at the login, and nil before it
}

// Credentials are what a client logs in with.
type Credentials struct {
	User, Password string
	Certified      bool   // User is from CertifiedUser, and needs no password
	Anonymous      bool   // the client has none. User and Password are its listener's, or else empty for those of the node
	Mechanism      string // for the log
	ClientName     string // that the client gives itself
	// Vhost and ClientID are those of an MQTT client, which an outside source may want to know.
	Vhost, ClientID string
	// Delegate, if set, is who logs in, with no password. It is for the node's own links, and never comes from a client.
	Delegate *auth.Delegate
}

// CertifiedUser is the name in the client's verified certificate, or "".
func (c *Connection) CertifiedUser() string {
	if certificate := c.Certificate(); certificate != nil {
		return c.service.config.CertificateUser(certificate)
	}
	return ""
}

// TokenBytes is how many bytes a frame of the handshake may take beyond its protocol's usual limit. A token can be large.
func (c *Connection) TokenBytes() int {
	if c.service.config.Router.Auth().TakesTokens() {
		return auth.MaxTokenBytes
	}
	return 0
}

// LogIn checks who the client is. It fails with AccessRefused if the credentials are wrong, and logs
// why, which the client is not told. Any other error says that the node could not check them.
func (c *Connection) LogIn(credentials Credentials) error {
	if credentials.Anonymous && credentials.User == "" {
		credentials.User, credentials.Password = c.service.config.AnonymousUser, c.service.config.AnonymousPassword
	}
	id := &c.identity
	id.user = incident.Cut(auth.ShownName(credentials.User))
	if credentials.Delegate != nil {
		id.user = credentials.Delegate.Owner()
	}
	id.client.User, id.client.Name = id.user, credentials.ClientName
	sockets := c.service.sockets
	sockets.PauseGrace(c.Socket)
	err := c.service.awaitService(c.Context())
	sockets.RestartGrace(c.Socket)
	if err != nil {
		return err
	}
	// The grace runs while it waits for its turn to hash or for an outside source, or such logins could hold
	// every slot against clients that need neither.
	principal, err := c.authenticate(credentials)
	sockets.RestartGrace(c.Socket)
	if err != nil {
		return c.loginFailed(credentials.Mechanism, err)
	}
	id.principal, id.user, id.client.User = principal, principal.Owner(), principal.Owner()
	c.service.config.Router.Auth().Attempts.Count(c.protocol, true)
	c.announceLogin(event.AuthenticationSuccess, credentials.Mechanism)
	return nil
}

// loginFailed tells operators why, and returns the error for the client.
func (c *Connection) loginFailed(mechanism string, err error) error {
	if c.Context().Err() != nil && !fault.Is(err, fault.AccessRefused) { // the wait was cut short
		return err
	}
	reason := auth.Reason(err)
	c.Record(incident.Login, fault.Errorf(fault.AccessRefused, "%s", reason))
	c.Log(slog.LevelWarn, c.protocol+" login refused", "mechanism", mechanism, "reason", reason)
	if fault.Is(err, fault.AccessRefused) {
		c.service.config.Router.Auth().Attempts.Count(c.protocol, false)
		c.announceLogin(event.AuthenticationFailure, mechanism)
	}
	return expected{err}
}

// awaitService returns nil once the node can serve clients, or else why it cannot.
func (s *Service) awaitService(ctx context.Context) error {
	if refusal := s.Refusal(); refusal != nil {
		return expected{refusal}
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.ServiceTimeout)
	defer cancel()
	unable := func(state string) error {
		return fault.Errorf(fault.Unavailable, "node '%s' is %s; try again, or try another node", s.config.Node.Name(), state)
	}
	if _, err := s.config.Router.Current(ctx); err != nil {
		return unable("not in touch with a majority of its cluster")
	}
	select {
	case <-s.config.Booted:
		return nil
	case <-ctx.Done():
		return unable("still setting up its users and definitions")
	}
}

func (c *Connection) authenticate(credentials Credentials) (*auth.Principal, error) {
	config := &c.service.config
	// It ends early enough for the client to be told.
	ctx, cancel := context.WithDeadline(c.Context(), c.AcceptedAt().Add(config.HandshakeTimeout*9/10))
	defer cancel()
	switch {
	case credentials.Delegate != nil:
		return config.Router.Auth().Assume(ctx, *credentials.Delegate)
	case credentials.Anonymous && credentials.User == "":
		return nil, auth.ErrNoCredentials
	}
	anonymous := credentials.Anonymous && credentials.Password == ""
	return config.Router.Auth().Login(ctx, auth.Login{
		Name: credentials.User, Secret: credentials.Password, From: c.Peer().Addr(), Vhost: credentials.Vhost, ClientID: credentials.ClientID,
		Certified: credentials.Certified || anonymous, Anonymous: anonymous,
	})
}

// Enter opens a vhost for the user who has logged in, and makes the connection one of the node's clients.
func (c *Connection) Enter(name string, terms Terms) error {
	config, id := &c.service.config, &c.identity
	if id.principal == nil {
		return fault.Errorf(fault.NotAllowed, "the client has not logged in")
	}
	vhost := config.Router.View().Vhost(name)
	if vhost == nil {
		return fault.Errorf(fault.NotAllowed, "vhost %s not found", name)
	}
	id.vhost, id.vhostCreatedIndex = name, vhost.CreatedIndex
	guard := config.Router.Auth().GuardOf(id.principal, name).ForClient(terms.ClientID)
	if err := guard.Enter(); err != nil {
		return err
	}
	c.service.sockets.PauseGrace(c.Socket) // it may wait for other nodes' counts
	defer c.service.sockets.RestartGrace(c.Socket)
	if err := c.takeConnectionQuotas(vhost.Limits); err != nil {
		return err
	}
	id.client.Name = cmp.Or(id.client.Name, incident.ClientName(terms.ClientProperties)) // AMQP 1.0 names itself after its login
	c.terms, c.session = terms, newSession(config, name, id.client, c.actor(), guard, c.Abort)
	c.session.parks = c.asksToPark()
	if err := c.service.admit(c); err != nil {
		return err
	}
	c.EndHandshake()
	c.watchExpiry(id.principal)
	c.scheduleLookup()
	c.announceSelf(event.ConnectionCreated)
	return nil
}

func (c *Connection) takeConnectionQuotas(vhostLimits auth.Limits) error {
	id := &c.identity
	key := quota.Key{Kind: quota.VhostConnections, Name: id.vhost}
	if limit, ok := c.takeQuota(key, vhostLimits, auth.MaxConnections); !ok {
		return fault.Errorf(fault.NotAllowed,
			"access to vhost '%s' refused for user '%s': connection limit (%d) is reached", id.vhost, id.user, limit)
	}
	c.quotas = append(c.quotas, key)
	key = quota.Key{Kind: quota.UserConnections, Name: id.user}
	if limit, ok := c.takeQuota(key, c.userLimits(), auth.MaxConnections); !ok {
		return fault.Errorf(fault.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", id.user, limit)
	}
	c.quotas = append(c.quotas, key)
	return nil
}

func (c *Connection) userLimits() auth.Limits {
	if user := c.identity.principal.User(c.service.config.Router.View().Access()); user != nil {
		return user.Limits
	}
	return nil
}

// takeQuota counts one more under the named limit, unless that has been reached.
func (c *Connection) takeQuota(key quota.Key, limits auth.Limits, name string) (limit int64, ok bool) {
	limit, limited := limits.Get(name)
	if !limited {
		c.service.quotas.Add(key)
		return 0, true
	}
	ctx, cancel := context.WithTimeout(c.Context(), quotaTimeout)
	defer cancel()
	return limit, c.service.quotas.Take(ctx, key, limit)
}
