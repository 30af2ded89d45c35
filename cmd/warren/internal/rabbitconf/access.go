package rabbitconf

import (
	"cmp"
	"slices"
	"strings"
)

const guest = "guest"

// withoutFirstUser follows RabbitMQ, which makes no user if it has definitions to load. A default_user that
// is left over beside them never worked there, so its password may be anything, and must not start to work.
func (t *translation) withoutFirstUser() bool {
	definitions := t.setting("definitions")
	isWarrens := func(flag string) bool { return t.owns(flag) && !slices.Contains(t.Shared, flag) }
	if definitions == nil || isWarrens("default-user") || isWarrens("default-pass") || t.owns("no-default-user") {
		return false
	}
	t.set(&entry{Source: definitions.Source}, "no-default-user", "true")
	unused := slices.Concat(
		[]*entry{t.take("default_user"), t.take("default_pass")}, t.takeList("default_user_tags"),
		[]*entry{t.take("default_permissions.configure"), t.take("default_permissions.write"), t.take("default_permissions.read")},
		[]*entry{t.variable("DEFAULT_USER"), t.variable("DEFAULT_USER_FILE"), t.variable("DEFAULT_PASS"), t.variable("DEFAULT_PASS_FILE")},
	)
	for _, e := range unused {
		if e != nil {
			t.ignore(e, "with definitions to load no default user is made, as in RabbitMQ: put it in them, or set WARREN_DEFAULT_USER and WARREN_DEFAULT_PASS")
		}
	}
	return true
}

func firstUser(t *translation) {
	// The variables of the environment are Warren's own settings too. So these can only be from rabbitmq-env.conf.
	either := func(variable, key, flag string) *entry {
		e := t.take(key)
		if t.owns(flag) {
			return e
		}
		return cmp.Or(t.variable(variable), e)
	}
	t.setText(either("DEFAULT_VHOST", "default_vhost", "default-vhost"), "default-vhost")
	if t.withoutFirstUser() {
		return
	}
	name, password := either("DEFAULT_USER", "default_user", "default-user"), either("DEFAULT_PASS", "default_pass", "default-pass")
	isGuest := func(e *entry) bool { return e == nil || e.value == guest }
	switch {
	case isGuest(name) && isGuest(password) && !t.owns("default-user"):
		// To spell out RabbitMQ's defaults does not open guest to the network, as naming a first user would.
	case password != nil && strings.HasPrefix(password.value, "encrypted:") && !t.owns("default-pass"):
		t.refuse(password, "Warren cannot decrypt it: set WARREN_DEFAULT_PASS_FILE")
	case !isGuest(name) && password == nil && !t.owns("default-user", "default-pass"):
		t.refuse(name, "it needs default_pass")
	default:
		t.setText(name, "default-user")
		t.setText(password, "default-pass")
	}

	if list := t.takeList("default_user_tags"); len(list) > 0 {
		t.set(list[0], "default-user-tags", listValue(t.namesThatAreTrue("default_user_tags", list)))
	}
	for _, right := range []string{"configure", "write", "read"} {
		if e := t.take("default_permissions." + right); e != nil {
			t.set(e, "default-permissions-"+right, cmp.Or(t.text(e), "^$"))
		}
	}
}

// setText does nothing if there is no entry. An empty value would stand for the flag's default, which is not what it says.
func (t *translation) setText(e *entry, flag string) {
	switch {
	case e == nil:
	case e.value == "":
		t.refuse(e, "it is empty")
	default:
		t.set(e, flag, t.text(e))
	}
}

func (t *translation) namesThatAreTrue(prefix string, list []*entry) (names []string) {
	for _, e := range list {
		if t.isTrue(e) {
			names = append(names, itemName(prefix, e))
		}
	}
	return names
}

// loopbackUsers keeps guest in the list unless a key takes it out. RabbitMQ frees it as soon as any key names another user.
func loopbackUsers(t *translation) {
	const prefix = "loopback_users"
	nobody, list := t.take(prefix), t.takeList(prefix)
	names := t.namesThatAreTrue(prefix, list)
	if t.first(prefix+"."+guest) == nil {
		names = append(names, guest)
	}
	if t.oneOf(nobody, none) == none {
		t.set(nobody, "loopback-users", none)
		for _, e := range list {
			if t.isTrue(e) {
				t.ignore(e, "%s = none wins, so this user may log in from anywhere", prefix)
			}
		}
	} else if len(list) > 0 {
		t.set(list[0], "loopback-users", listValue(names))
	}
}

// anonymousUser needs the key. RabbitMQ's default, guest, would let anybody in who can reach a port from this machine.
func anonymousUser(t *translation) {
	t.anonymousLogin("anonymous_login_user", "anonymous_login_pass", "anonymous")
}

// anonymousLogin sets the flags PREFIX-user and PREFIX-pass. RabbitMQ checks the password at each login, so
// one that the user no longer has lets nobody in, and must not start to.
func (t *translation) anonymousLogin(userKey, passwordKey, prefix string) {
	user := t.take(userKey)
	if user == nil || user.value == none {
		return
	}
	password := t.take(passwordKey)
	if password != nil && strings.HasPrefix(password.value, "encrypted:") && !t.owns(prefix+"-pass") {
		t.ignore(user, "Warren cannot decrypt %s: give it in the setting %s-pass-file", passwordKey, prefix)
		return
	}
	t.setText(user, prefix+"-user")
	if password != nil {
		t.set(password, prefix+"-pass", t.text(password), prefix+"-user")
	}
}

func authMechanisms(t *translation) {
	const prefix = "auth_mechanisms"
	list := t.takeList(prefix)
	if len(list) == 0 {
		// In RabbitMQ a verified certificate logs nobody in unless EXTERNAL is listed.
		if verify := t.first("ssl_options.verify"); verify != nil && strings.EqualFold(verify.value, "verify_peer") && !t.owns("tls-client-ca-file") {
			names := "PLAIN,AMQPLAIN"
			if t.isSet("anonymous-user") {
				names += ",ANONYMOUS"
			}
			t.imply(verify, "auth-mechanisms", names)
		}
		return
	}
	slices.SortFunc(list, func(a, b *entry) int { return cmp.Compare(a.Key, b.Key) })
	var names []string
	for _, e := range list {
		switch e.value {
		case "PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS":
			names = appendNew(names, e.value)
		default:
			t.refuse(e, "Warren has the mechanisms PLAIN, AMQPLAIN, EXTERNAL and ANONYMOUS")
		}
	}
	if len(names) == 0 || slices.Equal(names, []string{"ANONYMOUS"}) && !t.isSet("anonymous-user") {
		t.refuse(list[0], "the list leaves no way to log in")
	}
	t.set(list[0], "auth-mechanisms", listValue(names))
}

func bootDefinitions(t *translation) {
	var chosen *entry
	for _, key := range []string{"definitions.local.path", "load_definitions", "management.load_definitions"} {
		switch e := t.take(key); {
		case e == nil || e.value == none:
		case chosen == nil:
			chosen = e
		case e.value != chosen.value && !t.owns("definitions"):
			t.refuse(e, "%s names other definitions: put both in one folder, and name that", chosen.Source)
		}
	}
	t.setText(chosen, "definitions")
	t.passSwitch("definitions.skip_if_unchanged", "definitions-skip-unchanged")
	switch backend := t.take("definitions.import_backend"); {
	case backend == nil || t.owns("definitions"):
	case !strings.HasSuffix(backend.value, "local_filesystem") && backend.value != "local":
		t.refuse(backend, "Warren loads definitions only from local_filesystem: mount the file, and name it in definitions.local.path")
	case chosen == nil:
		t.refuse(backend, "it needs definitions.local.path")
	}
	if e := t.take("default_queue_type"); e != nil {
		kind := strings.TrimSuffix(strings.TrimPrefix(e.value, "rabbit_"), "_queue")
		t.set(e, "default-queue-type", t.oneOf(&entry{Source: e.Source, value: kind}, "classic", "quorum", "stream"))
	}
}
