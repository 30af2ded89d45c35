package ldap

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/pattern"
)

const groupBase = "ou=groups,dc=example"

func groups(names ...string) []*ldap.DN {
	for i := range names {
		names[i] = "cn=" + names[i] + "," + groupBase
	}
	return parseAll(names)
}

func TestRowsAddUp(t *testing.T) {
	table, err := parseTable([]string{
		"group=* tags=management",
		`group="CN=Ops, OU=Groups, DC=example" tags=monitoring vhost=a.b`,
		"group={vhost}-users nested-group={vhost}-writers vhost={vhost} write=^x write-keys=^y",
		"group=cn=ops,ou=other,dc=example tags=administrator",
	}, groupBase)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		membership
		want string
	}{
		{membership{}, "[management] []"},
		{membership{nested: groups("ops")}, "[management] []"},
		{membership{direct: groups("ops")}, `[management monitoring] [{read ^a\.b\z  }]`},
		{membership{groups("a*-USERS", "b-users", "-users"), groups("a*-writers", "c-writers", "-writers")}, `[management] [{write ^a\*\z ^x ^y}]`},
	} {
		if tags, grants := table.rightsOf(c.membership); fmt.Sprint(tags, grants) != c.want {
			t.Errorf("got %v %v, want %s", tags, grants, c.want)
		}
	}
}

func TestRowsThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"tags=administrator":                      "needs a group",
		"group=a":                                 "gives nothing",
		"group=a read=.*":                         "need a vhost",
		"group=a vhost=* read=(":                  "not a valid regular expression",
		"group=a vhost=* read-keys=x":             "read-keys needs read",
		"group={vhost} vhost=*":                   "need each other",
		"group=a vhost={vhost}":                   "need each other",
		"group={vhost}{vhost} vhost={vhost}":      "once",
		"group=cn=a,b tags=x":                     "not a DN",
		"nested-group=cn=a,dc=elsewhere tags=any": "not below the group base",
	} {
		if _, err := parseTable([]string{text}, groupBase); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestSomeLoginsNeverReachAServer(t *testing.T) {
	s, err := New(Config{Servers: []string{"ldaps://unused"}, UserPattern: "uid={username},dc=example"})
	if err != nil {
		t.Fatal(err)
	}
	s.pool.servers = nil // so that a login which got that far would be undecided
	for _, login := range []auth.Login{
		{Name: "ann"}, {Name: "ann", Secret: "\x00"}, {Name: " ", Secret: "x"}, {Name: "ann\x00", Secret: "x"},
		{Name: "\xff", Secret: "x"}, {Name: "ann", Secret: strings.Repeat("x", maxPasswordBytes+1)},
	} {
		_, authenticated := s.Authenticate(t.Context(), login)
		_, found := s.Lookup(t.Context(), login)
		if !fault.Is(authenticated, fault.AccessRefused) || !fault.Is(found, fault.AccessRefused) {
			t.Errorf("%q: %v, %v", login.Name, authenticated, found)
		}
	}
}

// A row that is accepted gives valid patterns, and nothing to a user in no group unless it says *.
func FuzzTable(f *testing.F) {
	f.Add(`group={vhost}-users nested-group="cn=a b,ou=groups,dc=example" vhost={vhost} tags=x read=.*`, "a(-users")
	f.Fuzz(func(t *testing.T, text, group string) {
		table, err := parseTable([]string{text}, groupBase)
		if err != nil {
			return
		}
		if tags, grants := table.rightsOf(membership{}); len(tags)+len(grants) > 0 && !strings.Contains(text, "*") {
			t.Errorf("everybody gets %v %v", tags, grants)
		}
		_, grants := table.rightsOf(membership{groups(group), groups(group)})
		for _, g := range grants {
			if err := pattern.New(g.Vhost).Check(); err != nil && len(g.Vhost) <= pattern.MaxBytes {
				t.Errorf("%+v: %v", g, err)
			}
		}
	})
}

// Whatever is typed stays one value of the DN.
func FuzzUserDN(f *testing.F) {
	for _, name := range []string{"a,ou=admins", "#41", `a\`, "a+cn=b", " a ", "节点"} {
		f.Add(name)
	}
	p, err := parseDNPattern("uid={username},dc=example", userVariable)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || !utf8.ValidString(name) {
			t.Skip("it is refused before this")
		}
		dn, err := ldap.ParseDN(p.fill(name).String())
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := p.match(dn); !ok || strings.TrimSpace(got) != strings.TrimSpace(name) {
			t.Errorf("%q became %q", name, dn)
		}
	})
}
