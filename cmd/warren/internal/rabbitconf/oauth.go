package rabbitconf

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth/oauth"
	table "github.com/warrenmq/warren/internal/row"
)

const oauthKeys = "auth_oauth2"

// An oauthValue is for one column of a resource server's row, or for the flag that the usual server has in its place.
type oauthValue struct {
	from   *entry
	column string
	items  []string
}

// listFlags has the flags whose names are not their columns'.
var listFlags = map[string]string{"key-file": "key-files", "algorithm": "algorithms", "scope-claim": "scope-claims", "username-claim": "username-claims"}

func (t *translation) oauthSource() {
	provider := oauthKeys
	if e := t.take(oauthKeys + ".default_oauth_provider"); e != nil {
		provider = t.providerKeys(e)
		for _, unused := range t.oauthProvider(oauthKeys) {
			t.ignore(unused.from, "%s names another provider", e.Key)
		}
	}
	id := t.pass(oauthKeys+".resource_server_id", "oauth-audience")
	if e := t.take(oauthKeys + ".verify_aud"); e != nil && !t.isTrue(e) {
		t.set(e, "oauth-any-audience", "true")
	}
	for _, v := range slices.Concat(t.oauthProvider(provider), t.oauthClaims(oauthKeys)) {
		t.set(v.from, "oauth-"+cmp.Or(listFlags[v.column], v.column), strings.Join(v.items, ","))
	}

	// A server with aliases of its own has no others, so the common ones are then written out for each that has none.
	common := t.scopeAliases(oauthKeys)
	var servers, aliases []string
	hasOwnAliases := t.first(oauthKeys+".resource_servers.*.scope_aliases.*") != nil
	addAliases := func(rows []table.Row, audience string) {
		for _, cells := range rows {
			cells = slices.Clone(cells)
			cells.Add("audience", audience)
			aliases = append(aliases, cells.String())
		}
	}
	if !hasOwnAliases {
		addAliases(common, "")
	} else if id != nil {
		addAliases(common, id.value)
	}
	for _, name := range t.namesBelow(oauthKeys + ".resource_servers") {
		keys := oauthKeys + ".resource_servers." + name
		cells := t.resourceServer(keys, strings.ReplaceAll(name, `\.`, "."))
		servers = append(servers, cells.String())
		if own := t.scopeAliases(keys); len(own) > 0 {
			addAliases(own, cells.Value("audience"))
		} else if hasOwnAliases {
			addAliases(common, cells.Value("audience"))
		}
	}
	for _, name := range t.namesBelow(oauthKeys + ".oauth_providers") {
		keys := oauthKeys + ".oauth_providers." + name
		t.readSource(keys, slices.ContainsFunc(t.below(keys), func(e *entry) bool { return e.taken }), func() {})
	}
	if len(servers) > 0 {
		t.set(t.first(oauthKeys+".resource_servers.*"), "oauth-resource-servers", strings.Join(servers, "\n"))
	}
	if len(aliases) > 0 {
		t.set(t.first(oauthKeys+".*scope_aliases.*"), "oauth-scope-aliases", strings.Join(aliases, "\n"))
	}
}

// below returns the entries whose keys begin with a prefix and a dot. The prefix may have a user's words, so it is no pattern.
func (t *translation) below(prefix string) []*entry {
	return slices.DeleteFunc(t.matching("*"), func(e *entry) bool { return !strings.HasPrefix(e.Key, prefix+".") })
}

var firstWord = regexp.MustCompile(`^(?:\\\.|[^.])+`)

// namesBelow returns the words that follow a prefix in keys, as they are written there.
func (t *translation) namesBelow(prefix string) (names []string) {
	for _, e := range t.below(prefix) {
		names = appendNew(names, firstWord.FindString(e.Key[len(prefix)+1:]))
	}
	return names
}

// takeBelow takes all of them, in the order of their keys.
func (t *translation) takeBelow(prefix string) []*entry {
	list := t.below(prefix)
	for _, e := range list {
		e.taken = true
	}
	slices.SortFunc(list, func(a, b *entry) int { return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key)) })
	return list
}

// providerKeys returns the prefix of the keys of the provider that an entry names.
func (t *translation) providerKeys(e *entry) string {
	keys := oauthKeys + ".oauth_providers." + strings.ReplaceAll(e.value, ".", `\.`)
	if len(t.below(keys)) == 0 {
		t.refuse(e, "it names none of %s.oauth_providers", oauthKeys)
		return oauthKeys
	}
	return keys
}

func (t *translation) resourceServer(keys, audience string) (cells table.Row) {
	if id := t.take(keys + ".id"); id != nil {
		audience = t.text(id)
	}
	cells.Add("audience", audience)
	values := t.oauthClaims(keys)
	if e := t.take(keys + ".oauth_provider_id"); e != nil {
		values = append(t.oauthProvider(t.providerKeys(e)), values...)
	}
	for _, v := range values {
		cells.Add(v.column, v.items...)
	}
	return cells
}

// oauthValues gathers values, and passes over those that have no entry.
type oauthValues []oauthValue

func (v *oauthValues) add(e *entry, column string) {
	if e != nil {
		*v = append(*v, oauthValue{e, column, []string{e.value}})
	}
}

func (v *oauthValues) addList(list []*entry, column string, item func(*entry) string) {
	var items []string
	for _, e := range list {
		items = append(items, item(e))
	}
	if len(list) > 0 {
		*v = append(*v, oauthValue{list[0], column, items})
	}
}

func (t *translation) oauthProvider(keys string) (values oauthValues) {
	issuer, jwks := t.take(keys+".issuer"), cmp.Or(t.take(keys+".jwks_uri"), t.take(keys+".jwks_url"))
	files := t.takeBelow(keys + ".signing_keys")
	values.add(issuer, "issuer")
	values.add(jwks, "jwks-url")
	values.addList(files, "key-file", func(e *entry) string { return itemName(keys+".signing_keys", e) + "=" + t.text(e) })
	if source := cmp.Or(jwks, cmp.Or(files...)); issuer == nil && source != nil && !t.owns("oauth-issuer", "oauth-token-issuer") {
		values = append(values, oauthValue{source, "token-issuer", []string{oauth.AnyIssuer}})
		t.warn(source, "without %s.issuer a token's issuer is not checked, as in RabbitMQ", keys)
	}
	path, parameters := t.take(keys+".discovery_endpoint_path"), t.takeBelow(keys+".discovery_endpoint_params")
	if source := cmp.Or(path, cmp.Or(parameters...)); issuer != nil && source != nil {
		address, query := strings.TrimSuffix(issuer.value, "/")+"/.well-known/openid-configuration", url.Values{}
		if path != nil {
			address = strings.TrimSuffix(issuer.value, "/") + "/" + strings.TrimPrefix(path.value, "/")
		}
		for _, e := range parameters {
			query.Set(itemName(keys+".discovery_endpoint_params", e), e.value)
		}
		values = append(values, oauthValue{source, "discovery-url", []string{strings.TrimSuffix(address+"?"+query.Encode(), "?")}})
	}
	values.add(t.take(keys+".default_key"), "default-key")
	values.addList(t.takeBelow(keys+".algorithms"), "algorithm", t.text)
	values.add(t.take(keys+".https.cacertfile"), "ca-file")
	t.serverVerification(keys + ".https")
	for _, endpoint := range []string{"token", "authorization", "end_session"} {
		if e := t.take(keys + "." + endpoint + "_endpoint"); e != nil {
			t.ignore(e, "the console finds the provider's endpoints by discovery")
		}
	}
	return values
}

// oauthClaims reads how a resource server finds scopes and names.
func (t *translation) oauthClaims(keys string) (values oauthValues) {
	switch e := t.take(keys + ".scope_prefix"); {
	case e == nil:
	case e.value == oauth.NoPrefix:
		t.refuse(e, "in Warren's settings this word stands for the empty prefix: choose another")
	case e.value == "" || e.value == `""`:
		values = append(values, oauthValue{e, "scope-prefix", []string{oauth.NoPrefix}})
	default:
		values.add(e, "scope-prefix")
	}
	if e := t.take(keys + ".additional_scopes_key"); e != nil {
		values = append(values, oauthValue{e, "scope-claim", strings.Fields(t.text(e))})
	}
	values.addList(t.takeBelow(keys+".preferred_username_claims"), "username-claim", t.text)
	if e := t.take(keys + ".resource_server_type"); e != nil {
		t.ignore(e, "rights come from scopes, and none from a token's authorization_details")
	}
	return values
}

// scopeAliases reads both forms: NAME = SCOPES, and N.alias with N.scope.
func (t *translation) scopeAliases(keys string) (rows []table.Row) {
	prefix := keys + ".scope_aliases"
	for _, name := range t.namesBelow(prefix) {
		key := prefix + "." + name
		alias, scopes := strings.ReplaceAll(name, `\.`, "."), t.take(key)
		if scopes == nil {
			named := t.take(key + ".alias")
			scopes = t.take(key + ".scope")
			if named == nil || scopes == nil {
				t.refuse(t.below(key)[0], "an alias with a number needs both .alias and .scope")
				continue
			}
			alias = t.text(named)
		}
		rows = append(rows, table.Row{{Column: "alias", Value: alias}, {Column: "scopes", Value: t.text(scopes)}})
	}
	return rows
}

// signOn reads the console's keys.
func (t *translation) signOn() {
	const keys = "management.oauth_"
	t.passSwitch("management.disable_basic_auth", "http-tokens-only")
	enabled := t.take(keys + "enabled")
	if !t.isTrue(enabled) {
		return
	}
	// Of the resource servers that the console would offer, only one can be used.
	offered := []string{keys}
	for _, name := range t.namesBelow(keys + "resource_servers") {
		server := keys + "resource_servers." + name
		if len(offered) == 1 && !t.isTrue(t.take(server+".disabled")) && t.entries[keys+"client_id"] == nil {
			offered = []string{server + ".oauth_", keys}
		}
	}
	first := func(take func(key string) *entry, option string) (e *entry) {
		for _, prefix := range offered {
			e = cmp.Or(e, take(prefix+option))
		}
		return e
	}
	id := first(t.take, "client_id")
	if id == nil && !t.owns("oauth-console-client-id") {
		t.refuse(enabled, "it needs %sclient_id", keys)
	}
	t.setText(id, "oauth-console-client-id")
	t.setText(first(func(key string) *entry { return t.secret(key, "oauth-console-client-secret") }, "client_secret"), "oauth-console-client-secret")
	t.setText(first(t.take, "provider_url"), "oauth-console-issuer")
	if e := first(t.take, "scopes"); e != nil {
		t.set(e, "oauth-console-scopes", strings.Join(strings.Fields(t.text(e)), ","))
	}
	if t.entries[keys+"disable_basic_auth"] != nil {
		t.passSwitch(keys+"disable_basic_auth", "oauth-console-only")
	} else { // RabbitMQ's default
		t.imply(enabled, "oauth-console-only", "true")
	}
	for _, e := range t.matching(keys + "*") {
		if !e.taken {
			e.taken = true
			t.ignore(e, "the console signs on at one provider, which it finds by discovery, with a code and PKCE")
		}
	}
}
