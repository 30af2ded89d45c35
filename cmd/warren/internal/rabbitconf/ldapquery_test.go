package rabbitconf

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	table "github.com/warrenmq/warren/internal/row"
)

// An access is what a query is asked about. Without a right, it is the entry to the vhost.
type access struct {
	groups             []string
	vhost, right, name string
}

// randomQuery returns a query, and what RabbitMQ would answer to it.
func randomQuery(random *rand.Rand, depth int, aboutResources bool) (string, func(access) bool) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	kind := pick("constant", "in_group", "in_group", "match")
	if depth > 0 && random.IntN(4) > 0 {
		kind = pick("and", "or", "vhost", "permission")
	}
	switch {
	case kind == "constant":
		value := pick("true", "false")
		return "{constant, " + value + "}", func(access) bool { return value == "true" }
	case kind == "match" && aboutResources:
		return `{match, "${name}", {string, "^q"}}`, func(a access) bool { return a.name[0] == 'q' }
	case kind == "match" || kind == "in_group":
		group := pick("cn=a", "cn=b", "cn=${vhost}")
		return fmt.Sprintf("{in_group, %q}", group), func(a access) bool { return slices.Contains(a.groups, strings.ReplaceAll(group, "${vhost}", a.vhost)) }
	}
	left, isLeft := randomQuery(random, depth-1, aboutResources)
	right, isRight := randomQuery(random, depth-1, aboutResources)
	switch kind {
	case "and":
		return fmt.Sprintf("{'and', [%s, %s]}", left, right), func(a access) bool { return isLeft(a) && isRight(a) }
	case "or":
		return fmt.Sprintf("{'or', [%s, %s]}", left, right), func(a access) bool { return isLeft(a) || isRight(a) }
	}
	form, first, second, asked := `{for, [{vhost, <<%q>>, %s}, {vhost, <<%q>>, %s}]}`, pick("v", "w"), pick("v", "w"), func(a access) string { return a.vhost }
	if kind == "permission" && aboutResources {
		form, first, second, asked = "{for, [{permission, %s, %s}, {permission, %s, %s}]}", pick(rights...), pick(rights...), func(a access) string { return a.right }
	}
	return fmt.Sprintf(form, first, left, second, right), func(a access) bool {
		if asked(a) == first {
			return isLeft(a)
		}
		return asked(a) == second && isRight(a)
	}
}

// rowAllows reads a row as docs/logins.md describes it.
func rowAllows(r table.Row, a access) bool {
	for _, group := range r.Values("group") {
		if group != "*" && !slices.Contains(a.groups, strings.ReplaceAll(group, "{vhost}", a.vhost)) {
			return false
		}
	}
	pattern := r.Value(a.right)
	return slices.Contains([]string{"*", "{vhost}", a.vhost}, r.Value("vhost")) && (a.right == "" || pattern != "" && regexp.MustCompile(pattern).MatchString(a.name))
}

func TestTheTableAllowsJustWhatTheQueriesDid(t *testing.T) {
	columns := table.Columns{Single: append([]string{"vhost"}, rights...), Repeated: []string{"group"}}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		vhostQuery, mayEnter := randomQuery(random, 2, false)
		resourceQuery, mayUse := randomQuery(random, 3, true)
		tr := &translation{entries: map[string]*entry{}}
		tr.add(Source{Key: "auth_ldap.queries.vhost_access"}, vhostQuery)
		tr.add(Source{Key: "auth_ldap.queries.resource_access"}, resourceQuery)
		tr.ldapQueries()
		if len(tr.Faults) > 0 {
			t.Fatalf("seed %d: %v", seed, tr.Faults)
		}
		var rows []table.Row
		for line := range strings.SplitSeq(tr.setting("ldap-grants").Value, "\n") {
			r, err := columns.Parse(line)
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			rows = append(rows, r)
		}
		for range 50 {
			a := access{
				groups: slices.DeleteFunc([]string{"cn=a", "cn=b", "cn=v", "cn=w", "cn=x"}, func(string) bool { return random.IntN(3) == 0 }),
				vhost:  []string{"v", "w", "x"}[random.IntN(3)], right: append([]string{""}, rights...)[random.IntN(4)], name: []string{"q", "r"}[random.IntN(2)],
			}
			want := mayEnter(a) && (a.right == "" || mayUse(a))
			if slices.ContainsFunc(rows, func(r table.Row) bool { return rowAllows(r, a) }) != want {
				t.Fatalf("seed %d: %+v should give %t\n%s\n%s\n%v", seed, a, want, vhostQuery, resourceQuery, rows)
			}
		}
	}
}

// A term reads the same from its own source, and no query can put a line break in a row.
func FuzzQuery(f *testing.F) {
	f.Add(`{for, [{vhost, <<"a \"b">>, {'or', [{in_group_nested, "cn=${vhost}", "member", subtree}]}}]}. % note`)
	f.Fuzz(func(t *testing.T, text string) {
		query, ok := parseTerm(text)
		if !ok {
			return
		}
		if again, ok := parseTerm(query.source); !ok || !reflect.DeepEqual(again, query) {
			t.Errorf("%+v became %+v", query, again)
		}
		clauses, _ := new(queryReader).read(query, "vhost", "permission", "name")
		if rows, _ := accessRows(always, clauses); strings.ContainsAny(strings.Join(rows, ""), "\r\n") {
			t.Errorf("got %q", rows)
		}
	})
}
