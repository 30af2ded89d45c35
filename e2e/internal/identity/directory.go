//go:build unix

package identity

import (
	"fmt"
	"maps"
	"net"
	"os/exec"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// The layout of a Directory.
const (
	Suffix = "dc=example,dc=org"
	People = "ou=people," + Suffix
	Groups = "ou=groups," + Suffix
	// ReaderDN may read and change everything. Its password is Password("reader").
	ReaderDN = "cn=reader," + Suffix
)

// Like many a company's, this server takes a name with an empty password for an anonymous login.
const slapdConfig = `
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile %s
TLSCertificateKeyFile %s
database mdb
directory %s
suffix %q
rootdn %q
rootpw %s
access to attrs=userPassword by anonymous auth
access to * by users read by anonymous auth
`

// A Directory is a running slapd.
type Directory struct {
	*testcluster.Process
	Certificate
	// Addr takes plain LDAP and StartTLS, and TLSAddr takes TLS.
	Addr, TLSAddr string

	t          testcluster.TB
	configFile string
}

// UserDN is the DN of a user, whose mail is NAME@example.org.
func UserDN(name string) string { return "uid=" + ldap.EscapeDN(name) + "," + People }

// GroupDN is the DN of a group.
func GroupDN(name string) string { return "cn=" + ldap.EscapeDN(name) + "," + Groups }

// StartDirectory starts a server with users, and with groups whose members are named among the users and the groups.
func StartDirectory(t testcluster.TB, users []string, groups map[string][]string) *Directory {
	t.Helper()
	d := &Directory{Certificate: NewCertificate(t), Addr: testcluster.ReserveAddress(t), TLSAddr: testcluster.ReserveAddress(t), t: t}
	dir := tempDir(t)
	d.configFile = write(t, dir, "slapd.conf", fmt.Appendf(nil, slapdConfig, d.CertFile, d.KeyFile, dir, Suffix, ReaderDN, Password("reader")))

	var ldif strings.Builder
	fmt.Fprintf(&ldif, "dn: %s\nobjectClass: domain\n\n", Suffix)
	fmt.Fprintf(&ldif, "dn: %s\nobjectClass: organizationalUnit\n\ndn: %s\nobjectClass: organizationalUnit\n\n", People, Groups)
	for _, name := range users {
		fmt.Fprintf(&ldif, "dn: %s\nobjectClass: inetOrgPerson\ncn: %[2]s\nsn: %[2]s\nmail: %[2]s@example.org\nuserPassword: %s\n\n", UserDN(name), name, Password(name))
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		// A group must have a member, so it has one that no test removes.
		fmt.Fprintf(&ldif, "dn: %s\nobjectClass: groupOfNames\nmember: %s\n", GroupDN(name), ReaderDN)
		for _, member := range groups[name] {
			dn := UserDN(member)
			if _, isGroup := groups[member]; isGroup {
				dn = GroupDN(member)
			}
			fmt.Fprintf(&ldif, "member: %s\n", dn)
		}
		ldif.WriteString("\n")
	}
	load := exec.Command("/usr/sbin/slapadd", "-f", d.configFile)
	load.Stdin = strings.NewReader(ldif.String())
	if output, err := load.CombinedOutput(); err != nil {
		t.Fatalf("slapadd: %v: %s", err, output)
	}
	d.Start()
	return d
}

// Start starts the server again after Kill, and waits until it answers.
func (d *Directory) Start() {
	d.t.Helper()
	urls := "ldap://" + d.Addr + " ldaps://" + d.TLSAddr
	d.Process = testcluster.Command{Binary: "/usr/sbin/slapd", Args: []string{"-f", d.configFile, "-h", urls, "-d", "stats"}}.Start(d.t)
	for _, address := range []string{d.Addr, d.TLSAddr} {
		d.Await("it listens", func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}

// Flags have a node look users up as ReaderDN, over TLS. Each of grants is a row of the table, such as
// "group=ops tags=administrator vhost=* configure=.* write=.* read=.*".
func (d *Directory) Flags(grants ...string) []string {
	flags := []string{
		"--ldap-servers", "ldaps://" + d.TLSAddr, "--ldap-ca-file", d.CAFile, "--ldap-bind-dn", ReaderDN, "--ldap-bind-pass", Password("reader"),
		"--ldap-user-base", People, "--ldap-user-attribute", "uid", "--ldap-group-base", Groups,
	}
	for _, row := range grants {
		flags = append(flags, "--ldap-grants", row)
	}
	return flags
}

// Leave takes a user out of a group.
func (d *Directory) Leave(t testcluster.TB, user, group string) {
	t.Helper()
	change := ldap.NewModifyRequest(GroupDN(group), nil)
	change.Delete("member", []string{UserDN(user)})
	d.change(t, func(conn *ldap.Conn) error { return conn.Modify(change) })
}

// AddName gives a user's entry one more value of uid.
func (d *Directory) AddName(t testcluster.TB, user, name string) {
	t.Helper()
	change := ldap.NewModifyRequest(UserDN(user), nil)
	change.Add("uid", []string{name})
	d.change(t, func(conn *ldap.Conn) error { return conn.Modify(change) })
}

// DeleteUser deletes a user's entry.
func (d *Directory) DeleteUser(t testcluster.TB, user string) {
	t.Helper()
	d.change(t, func(conn *ldap.Conn) error { return conn.Del(ldap.NewDelRequest(UserDN(user), nil)) })
}

func (d *Directory) change(t testcluster.TB, apply func(*ldap.Conn) error) {
	t.Helper()
	conn, err := ldap.DialURL("ldap://" + d.Addr)
	must(t, err)
	defer conn.Close()
	must(t, conn.Bind(ReaderDN, Password("reader")))
	must(t, apply(conn))
}
