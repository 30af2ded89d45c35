package ldap

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"
)

const (
	defaultTimeout  = 5 * time.Second
	defaultPoolSize = 16
	// MaxPoolSize keeps the connections within the open files that a node reserves for what it dials.
	MaxPoolSize = 64

	userVariable = "{username}"
)

// Config says where the directory is, and how to read it.
type Config struct {
	// Servers are URLs, which are tried in order: ldaps://host:636 for TLS, or ldap://host:389 for StartTLS.
	Servers []string
	// Plaintext leaves out StartTLS, so that passwords go to an ldap:// server unencrypted.
	Plaintext bool
	// CAFile holds the authorities of the servers' certificates. Default: the system's.
	CAFile string
	// CertFile and KeyFile are for servers that ask for a client's certificate.
	CertFile, KeyFile string
	// ServerName must be in each server's certificate. Default: its host.
	ServerName string
	// Timeout bounds one login, over all servers. Default: 5 s.
	Timeout time.Duration
	// PoolSize bounds the connections. Default: 16.
	PoolSize int

	// BindDN, with BindPassword, is an account that reads users and groups. Without one, each user reads its own.
	BindDN, BindPassword string
	// UserPattern is a user's DN, such as "uid={username},ou=people,dc=example,dc=org". With
	// UserAttribute it may be any name that the server binds by, such as "{username}@example.org".
	UserPattern string
	// UserAttribute, such as "uid", holds the names of the users below UserBase.
	UserAttribute, UserBase string
	// UserFilter, such as "(!(employeeType=former))", must match a user's entry.
	UserFilter string

	// GroupBase has the groups that rows name without a DN, and all groups that nest.
	GroupBase string
	// MemberAttribute holds the DNs of a group's members. Default: "member".
	MemberAttribute string
	// Grants are the rows of the table, such as "group=ops tags=monitoring vhost=shop read=.*".
	Grants []string
}

var attributeName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

func (c Config) withDefaults() Config {
	c.Timeout, c.PoolSize = cmp.Or(c.Timeout, defaultTimeout), cmp.Or(c.PoolSize, defaultPoolSize)
	c.MemberAttribute, c.UserFilter = cmp.Or(c.MemberAttribute, "member"), cmp.Or(c.UserFilter, anyEntry)
	return c
}

func (c Config) check() error {
	switch {
	case len(c.Servers) == 0:
		return errors.New("it needs a server")
	case c.Timeout < 0:
		return fmt.Errorf("the timeout cannot be %v", c.Timeout)
	case c.PoolSize < 0 || c.PoolSize > MaxPoolSize:
		return fmt.Errorf("the pool may have from 1 to %d connections, not %d", MaxPoolSize, c.PoolSize)
	case (c.BindDN == "") != (c.BindPassword == ""):
		return errors.New("the bind DN and its password need each other")
	case (c.UserAttribute == "") != (c.UserBase == ""):
		return errors.New("the user attribute and the user base need each other")
	case c.UserPattern == "" && c.UserAttribute == "":
		return errors.New("it needs a user pattern, or a user attribute and a user base")
	case c.UserPattern != "" && strings.Count(c.UserPattern, userVariable) != 1:
		return fmt.Errorf("the user pattern must have %s once", userVariable)
	}
	for _, name := range []string{c.UserAttribute, c.MemberAttribute} {
		if name != "" && !attributeName.MatchString(name) {
			return fmt.Errorf("%q is not the name of an attribute", name)
		}
	}
	for _, base := range []string{c.UserBase, c.GroupBase} {
		if _, err := ldap.ParseDN(base); err != nil {
			return fmt.Errorf("the base %q is not a DN: %w", base, err)
		}
	}
	if _, err := ldap.CompileFilter(c.UserFilter); err != nil {
		return fmt.Errorf("the user filter is not valid: %w", err)
	}
	return nil
}
