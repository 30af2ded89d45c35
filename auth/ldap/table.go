package ldap

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/internal/row"
)

const (
	// every stands for all users as a group, and for all vhosts as a vhost.
	every         = "*"
	vhostVariable = "{vhost}"
)

var columns = row.Columns{
	Repeated: []string{"group", "nested-group"},
	Single:   []string{"tags", "vhost", "configure", "write", "read", "write-keys", "read-keys"},
}

// A table gives users tags and grants by their groups. Its rules add up.
type table struct {
	rules []rule
	// directBases have the groups that must list a user itself. None is below another.
	directBases []*ldap.DN
	hasNested   bool
}

// A rule is a row. It is for those who meet all of its conditions.
type rule struct {
	conditions []condition
	tags       auth.Tags
	vhost      string       // a name, every, vhostVariable, or "" for none
	grants     []auth.Grant // without their Vhost
}

type condition struct {
	group  dnPattern
	nested bool
}

// A membership has the groups that list a user, and those that the user is in through any chain of groups.
type membership struct{ direct, nested []*ldap.DN }

func parseTable(rows []string, groupBase string) (*table, error) {
	t := &table{}
	for i, text := range rows {
		r, err := parseRule(text, groupBase)
		if err != nil {
			return nil, fmt.Errorf("row %d of the grants: %w", i+1, err)
		}
		t.rules = append(t.rules, r)
		for _, c := range r.conditions {
			if c.nested {
				t.hasNested = true
			} else {
				t.addBase(c.group.parent())
			}
		}
	}
	return t, nil
}

func (t *table) addBase(base *ldap.DN) {
	if !slices.ContainsFunc(t.directBases, func(other *ldap.DN) bool { return isWithin(base, other) }) {
		t.directBases = append(slices.DeleteFunc(t.directBases, base.AncestorOfFold), base)
	}
}

func parseRule(text, groupBase string) (r rule, err error) {
	cells, err := columns.Parse(text)
	if err != nil {
		return r, err
	}
	if cells.Value("group") == "" && cells.Value("nested-group") == "" {
		return r, errors.New("it needs a group: group=* is every user")
	}
	for _, cell := range cells {
		if !slices.Contains(columns.Repeated, cell.Column) || cell.Value == every {
			continue
		}
		c, err := parseCondition(cell.Value, groupBase, cell.Column == "nested-group")
		if err != nil {
			return r, err
		}
		r.conditions = append(r.conditions, c)
	}
	r.tags, r.vhost = auth.ParseTags(cells.Value("tags")), cells.Value("vhost")
	r.grants, err = parseGrants(cells)
	switch namesVhost := slices.ContainsFunc(r.conditions, func(c condition) bool { return c.group.hasVariable() }); {
	case err != nil:
		return r, err
	case r.vhost == "" && len(r.grants) > 0:
		return r, errors.New("its permissions need a vhost: vhost=* is every one")
	case r.vhost == "" && len(r.tags) == 0:
		return r, errors.New("it gives nothing: it needs tags or a vhost")
	case namesVhost != (r.vhost == vhostVariable):
		return r, errors.New("vhost={vhost} and a group with {vhost} in its name need each other")
	}
	if len(r.grants) == 0 { // it opens the vhost, and covers no name there
		r.grants = []auth.Grant{{Right: auth.Read}}
	}
	return r, nil
}

func parseCondition(group, groupBase string, nested bool) (condition, error) {
	isName := !strings.Contains(group, "=")
	if groupBase == "" && (isName || nested) {
		return condition{}, fmt.Errorf("the group %q needs a group base, as it is nested or is no DN", group)
	}
	if isName {
		group = "cn=" + ldap.EscapeDN(group) + "," + groupBase
	}
	p, err := parseDNPattern(group, vhostVariable)
	if err != nil {
		return condition{}, err
	}
	if base, err := ldap.ParseDN(groupBase); nested && (err != nil || !isWithin(p.dn, base)) {
		return condition{}, fmt.Errorf("the nested group %q is not below the group base", group)
	}
	return condition{p, nested}, nil
}

func parseGrants(cells row.Row) (grants []auth.Grant, err error) {
	for _, right := range []auth.Right{auth.Configure, auth.Write, auth.Read} {
		grant := auth.Grant{Right: right, Name: cells.Value(right.String()), Key: cells.Value(right.String() + "-keys")}
		if err := errors.Join(pattern.New(grant.Name).Check(), pattern.New(grant.Key).Check()); err != nil {
			return nil, fmt.Errorf("%s: %w", right, err)
		}
		if grant.Name != "" {
			grants = append(grants, grant)
		} else if grant.Key != "" {
			return nil, fmt.Errorf("%s-keys needs %[1]s", right)
		}
	}
	return grants, nil
}

// rightsOf applies the rules.
func (t *table) rightsOf(m membership) (tags auth.Tags, grants []auth.Grant) {
	var lists []string
	for _, r := range t.rules {
		for _, vhost := range r.vhostsFor(m) {
			lists = append(lists, r.tags...)
			for _, grant := range r.grants {
				grant.Vhost = vhost
				if vhost != "" && !slices.Contains(grants, grant) {
					grants = append(grants, grant)
				}
			}
		}
	}
	return auth.ParseTags(lists...), grants
}

// vhostsFor returns nothing unless the rule is for the user. Otherwise it returns the patterns of its vhosts, or "" if it has none.
func (r rule) vhostsFor(m membership) (patterns []string) {
	var named []string // by all of the groups that have the variable
	for _, c := range r.conditions {
		values := c.matches(m)
		if c.group.hasVariable() {
			if named != nil {
				values = slices.DeleteFunc(values, func(name string) bool { return !slices.Contains(named, name) })
			}
			named = values
		}
		if len(values) == 0 {
			return nil
		}
	}
	switch r.vhost {
	case "":
		return []string{""}
	case every:
		return []string{".*"}
	case vhostVariable:
	default:
		named = []string{r.vhost}
	}
	for _, name := range slices.Sorted(slices.Values(named)) {
		patterns = append(patterns, `^`+regexp.QuoteMeta(name)+`\z`)
	}
	return patterns
}

// matches returns the variable's value for each of the user's groups that meets the condition.
func (c condition) matches(m membership) (values []string) {
	groups := m.direct
	if c.nested {
		groups = m.nested
	}
	for _, dn := range groups {
		if value, ok := c.group.match(dn); ok {
			values = append(values, value)
		}
	}
	return values
}
