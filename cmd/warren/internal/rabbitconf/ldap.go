package rabbitconf

import (
	"cmp"
	"errors"
	"math"
	"net"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth/ldap"
)

func (t *translation) ldapSource(givesRights bool) {
	t.ldapServers()
	t.clientTLS("auth_ldap.ssl_options", "ldap")
	t.passMilliseconds("auth_ldap.timeout", "ldap-timeout")
	if e := t.take("auth_ldap.connection_pool_size"); e != nil {
		t.set(e, "ldap-pool-size", format(min(t.integer(e, 1, math.MaxInt32), ldap.MaxPoolSize)))
	}
	for _, e := range []*entry{t.take("auth_ldap.idle_timeout"), t.take("auth_ldap.log")} {
		if e != nil {
			t.ignore(e, "Warren has no such choice")
		}
	}
	t.ldapUsers()
	if givesRights {
		t.ldapQueries()
	}
}

// takeUnlessNone returns nil for the value none too.
func (t *translation) takeUnlessNone(key string) *entry {
	if e := t.take(key); e != nil && e.value != none {
		return e
	}
	return nil
}

func (t *translation) ldapServers() {
	list, port := t.takeList("auth_ldap.servers"), t.take("auth_ldap.port")
	ssl, startTLS := t.take("auth_ldap.use_ssl"), t.take("auth_ldap.use_starttls")
	if len(list) == 0 {
		return
	}
	scheme, number := "ldap://", int64(389)
	switch said := cmp.Or(ssl, startTLS); {
	case t.isTrue(ssl):
		scheme, number = "ldaps://", 636
	case t.isTrue(startTLS) || t.owns("ldap-servers", "ldap-plaintext"):
	case said != nil:
		t.set(said, "ldap-plaintext", "true")
		t.warn(said, "passwords go to the directory unencrypted")
	default:
		t.refuse(list[0], "passwords would go to it unencrypted: write auth_ldap.use_starttls = true or auth_ldap.use_ssl = true, or else auth_ldap.use_ssl = false to allow that")
	}
	if port != nil {
		number = t.integer(port, 1, math.MaxUint16)
	}
	var urls []string
	for _, e := range list {
		urls = append(urls, scheme+net.JoinHostPort(t.text(e), format(number)))
	}
	t.set(list[0], "ldap-servers", listValue(urls))
}

// ldapUsers reads how a user's entry is found, and who reads it.
func (t *translation) ldapUsers() {
	attribute, base := t.takeUnlessNone("auth_ldap.dn_lookup_attribute"), t.takeUnlessNone("auth_ldap.dn_lookup_base")
	t.setText(cmp.Or(t.takeUnlessNone("auth_ldap.group_lookup_base"), base), "ldap-group-base")
	if attribute != nil {
		t.setText(attribute, "ldap-user-attribute")
		t.setText(base, "ldap-user-base")
	}
	searchesFirst := t.ldapAccount()
	bindPattern, dnPattern := t.takeUnlessNone("auth_ldap.user_bind_pattern"), t.take("auth_ldap.user_dn_pattern")
	pattern := cmp.Or(bindPattern, dnPattern)
	switch {
	case attribute != nil && searchesFirst:
		if pattern != nil {
			t.ignore(pattern, "the user's entry is searched for before the user binds, as in RabbitMQ")
		}
	case pattern == nil && attribute != nil:
		t.imply(attribute, "ldap-user-pattern", "{username}")
	case pattern == nil && t.owns("ldap-user-pattern", "ldap-user-attribute"):
	case pattern == nil || attribute == nil && !t.owns("ldap-user-pattern", "ldap-user-attribute") && !strings.Contains(pattern.value, "="):
		t.refuse(cmp.Or(pattern, t.first("auth_ldap.*")), "Warren must find each user's entry: write a DN in auth_ldap.user_dn_pattern, or add auth_ldap.dn_lookup_attribute and auth_ldap.dn_lookup_base")
	default:
		text, ok := renameVariables(t.text(pattern), "username")
		if !ok {
			t.refuse(pattern, "its only variable may be ${username}")
		}
		t.set(pattern, "ldap-user-pattern", text)
	}
}

// ldapAccount reads RabbitMQ's two accounts, for the search and for the queries, into Warren's one.
// It reports whether RabbitMQ would search for a user before the user has bound.
func (t *translation) ldapAccount() (searchesFirst bool) {
	var chosen *entry
	for _, key := range []string{"auth_ldap.dn_lookup_bind", "auth_ldap.other_bind"} {
		mode, dn, password := t.oneOf(t.take(key), "as_user", "anon"), t.take(key+".user_dn"), t.secret(key+".password", "ldap-bind-pass")
		hasAccount := mode == "" && dn != nil
		if key == "auth_ldap.dn_lookup_bind" {
			searchesFirst = hasAccount || mode == "anon"
		}
		switch {
		case !hasAccount:
		case chosen == nil:
			chosen = dn
			t.setText(dn, "ldap-bind-dn")
			t.setText(password, "ldap-bind-pass")
		case !strings.EqualFold(dn.value, chosen.value):
			t.warn(dn, "Warren has one account for the directory, and reads groups as %s too", chosen.Key)
		}
	}
	return searchesFirst
}

// ldapQueries sets the table. As in RabbitMQ, a query that is left out allows everything, and gives no tag.
func (t *translation) ldapQueries() {
	const prefix = "auth_ldap.queries."
	tags, vhosts, resources, topics := t.take(prefix+"tags"), t.take(prefix+"vhost_access"), t.take(prefix+"resource_access"), t.take(prefix+"topic_access")
	source := cmp.Or(vhosts, resources, tags, topics, t.first("auth_ldap.*"))
	if t.owns("ldap-grants") {
		if cmp.Or(vhosts, resources, tags, topics) != nil {
			t.ignore(source, "Warren's own setting ldap-grants takes the place of all the queries")
		}
		return
	}
	var reader queryReader
	var rows []string
	if query, ok := t.query(tags); ok {
		var err error
		rows, err = reader.tagRows(query)
		t.refuseQuery(tags, err)
	}
	read := func(e *entry, variables ...string) []clause {
		query, ok := t.query(e)
		if !ok {
			return always
		}
		clauses, err := reader.read(query, variables...)
		t.refuseQuery(e, err)
		return clauses
	}
	access, err := accessRows(read(vhosts, "vhost"), read(resources, "vhost", "permission", "name"))
	t.refuseQuery(source, err)
	if query, ok := t.query(topics); ok {
		if name, arguments := query.split(); name != "constant" || !are(arguments, atomTerm) || arguments[0].text != "true" {
			t.refuseQuery(topics, errors.New("the table has topics' keys in the columns write-keys and read-keys"))
		}
	}
	if vhosts == nil && resources == nil {
		t.warn(source, "as in RabbitMQ, every user of the directory may do everything in every vhost: the setting ldap-grants can narrow that")
	}
	t.set(source, "ldap-grants", strings.Join(append(rows, access...), "\n"))
	if reader.memberAttribute != "" && reader.memberAttribute != "member" {
		t.set(source, "ldap-member-attribute", reader.memberAttribute)
	}
}

// query parses an entry, if there is one.
func (t *translation) query(e *entry) (query term, ok bool) {
	if e == nil {
		return term{}, false
	}
	query, ok = parseTerm(e.value)
	if !ok {
		t.refuseQuery(e, errQueryForm)
	}
	return query, ok
}

func (t *translation) refuseQuery(e *entry, err error) {
	if err != nil {
		t.refuse(e, "%v. Write the rights in Warren's setting ldap-grants, which takes the place of all the queries, "+
			`in rows such as: group="cn=ops,ou=groups,dc=example,dc=org" tags=monitoring vhost=shop read=.*`, err)
	}
}

// queryTerms has the keys of the queries, by their names in advanced.config.
var queryTerms = map[string]string{
	"vhost_access_query": "auth_ldap.queries.vhost_access", "resource_access_query": "auth_ldap.queries.resource_access",
	"topic_access_query": "auth_ldap.queries.topic_access", "tag_queries": "auth_ldap.queries.tags",
}

// readQueryTerms reads a file of Erlang terms if it has LDAP queries, and nothing else.
func (t *translation) readQueryTerms(path, text string) (read bool) {
	file, ok := parseTerm(text)
	if !ok || file.kind != listTerm {
		return false
	}
	var queries []entry
	for _, application := range file.items {
		name, arguments := application.split()
		if !are(arguments, listTerm) {
			return false
		}
		for _, setting := range arguments[0].items {
			key, value := setting.split()
			if name != "rabbitmq_auth_backend_ldap" || queryTerms[key] == "" || len(value) != 1 {
				return false
			}
			queries = append(queries, entry{Source: Source{path, queryTerms[key]}, value: value[0].source})
		}
	}
	for _, e := range slices.Backward(queries) { // in Erlang's lists the first of a name wins
		t.add(e.Source, e.value)
	}
	return true
}
