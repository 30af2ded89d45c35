//go:build unix && logins

package logins

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/identity"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// oddUser has every character that means something in a DN or a filter.
const oddUser = `o'hara, (j*)+\=`

func startCompany(t *testing.T) *identity.Directory {
	return identity.StartDirectory(t, []string{"ann", "Ben", "cy", "dee", oddUser}, map[string][]string{
		"MQ Admins":  {"ann"},
		"shop-users": {"Ben", oddUser},
		// The last two hold each other.
		"staff": {"ops"}, "ops": {"night"}, "night": {"cy", "ops"},
	})
}

func TestLDAPByWarrensOwnFile(t *testing.T) {
	t.Parallel()
	d, secret := startCompany(t), identity.Password
	passwordFile := filepath.Join(t.TempDir(), "reader")
	must(t, os.WriteFile(passwordFile, []byte(secret("reader")+"\n"), 0o600))
	config := settingsFile(t, "warren.yaml", `
auth-backends: [internal, ldap]
ldap:
  servers: ["ldaps://%s"]
  ca-file: %s
  bind-dn: %s
  bind-pass-file: %s
  user-attribute: uid
  user-base: %s
  user-filter: (!(sn=dee))
  group-base: %s
  grants:
    - group="MQ Admins" tags=administrator vhost=* configure=.* write=.* read=.*
    - group={vhost}-users vhost={vhost} configure=^{username}\. write=topic write-keys=^{username}\.
    - nested-group=staff tags=monitoring,management vhost=shop
    - group=staff tags=policymaker
    - group=gone tags=impersonator
    - group=cn=gone,ou=gone,dc=example,dc=org tags=impersonator
`, d.TLSAddr, d.CAFile, identity.ReaderDN, passwordFile, identity.People, identity.Groups)
	tr := startTrial(t, config)

	tr.is("ann", secret("ann"), "ann", "administrator")
	tr.may("ann", secret("ann"), "/", "any", "enter declare publish topic")
	tr.is(" bEN ", secret("Ben"), "Ben")
	tr.may("BEN", secret("Ben"), "shop", "Ben.orders", "enter declare topic")
	tr.may("BEN", secret("Ben"), "shop", "BEN.orders", "enter")
	tr.may("Ben", secret("Ben"), "/", "Ben.orders", "")
	tr.is("cy", secret("cy"), "cy", "monitoring", "management")
	tr.may("cy", secret("cy"), "shop", "any", "enter")
	tr.may(oddUser, secret(oddUser), "shop", oddUser+".q", "enter declare topic")

	tr.keptOut("ann", "wrong-secret", "refused", "invalid credentials")
	tr.keptOut("ann", "", "refused", "")
	tr.keptOut("dee", secret("dee"), "refused", "no entry below")
	for _, name := range []string{"a*", "*", "ann)(uid=*", `\61nn`} {
		tr.keptOut(name, secret("ann"), "refused", "no entry below")
	}

	d.Leave(t, "ann", "MQ Admins")
	tr.is("ann", secret("ann"), "ann")
	d.AddName(t, "cy", "zed")
	tr.is("zed", secret("cy"), "cy", "monitoring", "management")
	d.AddName(t, "cy", "ann")
	tr.keptOut("zed", secret("cy"), "refused", "several entries")

	lookUp := func(user string) string { // as for a certificate
		var answer struct{ Outcome string }
		tr.call("POST", "auth/explain", map[string]string{"username": user}, &answer)
		return answer.Outcome
	}
	before := lookUp("ben")
	d.DeleteUser(t, "Ben")
	if after := lookUp("ben"); before != "accepted" || after != "refused" {
		t.Errorf("a lookup is %s before the user is deleted, and %s after", before, after)
	}
	tr.neverLogged("wrong-secret", secret("ann"), secret("reader"))

	check := testcluster.Command{Args: []string{"check-config", config}, Env: []string{"WARREN_LDAP_BIND_PASS=from-variable"}}.Start(t)
	if status, out := check.Wait(), check.Stdout(); status != 0 || !strings.Contains(out, "ldap-bind-pass = (hidden)") || strings.Contains(out, "from-variable") {
		t.Errorf("check-config exits with %d: %s%s", status, out, check.Stderr())
	}
}

func TestLDAPByRabbitMQsKeys(t *testing.T) {
	t.Parallel()
	d, secret := startCompany(t), identity.Password
	host, port, _ := net.SplitHostPort(d.Addr)
	tr := startTrial(t, settingsFile(t, "rabbitmq.conf", `
auth_backends.1 = internal
auth_backends.2 = ldap
auth_ldap.servers.1 = %s
auth_ldap.port = %s
auth_ldap.use_starttls = true
auth_ldap.ssl_options.cacertfile = %s
auth_ldap.user_dn_pattern = uid=${username},%s
auth_ldap.group_lookup_base = %[5]s
auth_ldap.queries.tags = [{administrator, {in_group, "cn=mq admins,%[5]s"}}, {monitoring, {in_group_nested, "cn=staff,%[5]s"}}]
auth_ldap.queries.vhost_access = {in_group, "cn=${vhost}-users,%[5]s"}
auth_ldap.queries.resource_access = '''
  {for, [{permission, configure, {match, {string, "${name}"}, {string, "^${username}-"}}},
         {permission, write, {constant, true}}]}
'''
`, host, port, d.CAFile, identity.People, identity.Groups))

	tr.is("ANN", secret("ann"), "ann", "administrator")
	tr.may("ann", secret("ann"), "shop", "ann-1", "")
	tr.is("cy", secret("cy"), "cy", "monitoring")
	tr.may("ben", secret("Ben"), "shop", "Ben-1", "enter declare publish topic")
	tr.may("ben", secret("Ben"), "shop", "ann-1", "enter publish topic")
	tr.is(oddUser, secret(oddUser), oddUser)
	tr.keptOut("ann", "", "refused", "")
	tr.keptOut("ann,"+identity.People+",x=", secret("ann"), "refused", "invalid credentials")
	if log := d.Stderr(); !strings.Contains(log, "STARTTLS") || strings.Contains(log, "mech=SIMPLE bind_ssf=0 ssf=0") {
		t.Errorf("a password was sent without TLS:\n%s", log)
	}
}

func TestLDAPForNamesAndInternalUsersForRights(t *testing.T) {
	t.Parallel()
	d, secret := startCompany(t), identity.Password
	tr := startTrial(t, "--auth-backends=internal,ldap+internal", "--ldap-servers=ldap://"+d.Addr, "--ldap-plaintext",
		"--ldap-user-pattern=uid={username},"+identity.People, "--ldap-user-attribute=uid", "--ldap-user-base="+identity.People)
	tr.call("PUT", "users/Ben", map[string]string{"password_hash": "", "tags": "policymaker"}, nil)
	tr.call("PUT", "permissions/shop/Ben", map[string]string{"configure": ".*", "write": "", "read": ""}, nil)

	tr.is("ben", secret("Ben"), "Ben", "policymaker")
	tr.may("ben", secret("Ben"), "shop", "q", "enter declare")
	tr.keptOut("ann", secret("ann"), "refused", "")
}

func TestLDAPServersThatFail(t *testing.T) {
	t.Parallel()
	d, untrusted, secret := startCompany(t), startCompany(t), identity.Password("ann")
	const poolSize = 3
	tr := startTrial(t, append(d.Flags("group=* vhost=shop"), "--auth-backends=internal,ldap", "--ldap-timeout=3s", "--ldap-pool-size=3",
		"--ldap-servers=ldaps://"+untrusted.TLSAddr+",ldap://"+untrusted.Addr)...)
	tr.may("ann", secret, "shop", "q", "enter")

	var logins sync.WaitGroup
	for range 10 * poolSize {
		logins.Go(func() { tr.is("ann", secret, "ann") })
	}
	logins.Wait()
	if count := strings.Count(d.Stderr(), " TLS established "); count > poolSize {
		t.Errorf("the node has made %d connections", count)
	}

	d.Freeze()
	tr.keptOut("ann", secret, "undecided", d.TLSAddr+": no answer within")
	tr.may("guest", "guest", "/", "q", "enter declare publish topic")
	d.Kill()
	tr.keptOut("ann", secret, "undecided", "connection refused")
	if reason := tr.explain("ann", secret).Reason; strings.Count(reason, "unknown authority") != 2 || strings.Contains(untrusted.Stderr(), "BIND") {
		t.Errorf("a server with another authority's certificate was used: %s", reason)
	}
	d.Start()
	tr.is("ann", secret, "ann")
	d.Kill()
	d.Start()
	tr.is("ann", secret, "ann") // though the pool's connection is dead
}

func TestLDAPTurnsFromASlowServerToTheNext(t *testing.T) {
	t.Parallel()
	d := startCompany(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it never accepts
	must(t, err)
	defer silent.Close()
	tr := startTrial(t, append([]string{"--auth-backends=internal,ldap", "--ldap-servers=ldap://" + silent.Addr().String()}, d.Flags("group=* vhost=shop")...)...)
	tr.may("ann", identity.Password("ann"), "shop", "q", "enter")
}

func TestLDAPGivesACertificatesUserItsRights(t *testing.T) {
	t.Parallel()
	d := identity.StartDirectory(t, []string{"server"}, map[string][]string{"shop-users": {"server"}})
	own, address := identity.NewCertificate(t), testcluster.ReserveAddress(t)
	startTrial(t, append(d.Flags("group=shop-users vhost=shop"), "--auth-backends=internal,ldap",
		"--tls-cert-file", own.CertFile, "--tls-key-file", own.KeyFile, "--tls-client-ca-file", own.CAFile, "--tls-login-from=common_name",
		"--amqps-addr", address, "--https-addr", testcluster.ReserveAddress(t))...)
	enter := func(vhost string) error {
		files := url.Values{"cacertfile": {own.CAFile}, "certfile": {own.CertFile}, "keyfile": {own.KeyFile}}
		conn, err := amqp.DialConfig("amqps://"+address+"?"+files.Encode(), amqp.Config{SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, Vhost: vhost})
		if err != nil {
			return err
		}
		return conn.Close()
	}
	must(t, enter("shop"))
	closedWith(t, enter("/"), amqp.NotAllowed, "vhost")
	d.DeleteUser(t, "server")
	closedWith(t, enter("shop"), amqp.AccessRefused, "")
}
