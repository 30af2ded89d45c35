package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A rabbitSetup is a folder like /etc/rabbitmq, and a node that is told nothing but that and its peer ports.
type rabbitSetup struct {
	*Env
	t    *testing.T
	dir  string
	node *testcluster.Node // for its folder and its free ports
	env  []string
}

func newRabbitSetup(t *testing.T) *rabbitSetup {
	n := testcluster.New(t, 1).Nodes[0]
	s := &rabbitSetup{Env: On(t, []string{n.URL()}), t: t, dir: t.TempDir(), node: n}
	s.env = []string{
		"WARREN_RABBITMQ_DIR=" + s.dir, "WARREN_DATA_DIR=" + n.DataDir, "WARREN_RPC_ADDR=" + n.RPCAddr, "WARREN_GOSSIP_ADDR=" + n.GossipAddr,
		"DIR=" + s.dir, "AMQP=" + n.AMQPAddr, "HTTP_PORT=" + portOf(n.HTTPAddr), "SPARE_PORT=" + portOf(n.DebugAddr),
	}
	return s
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func (s *rabbitSetup) write(name, text string) {
	path := filepath.Join(s.dir, name)
	s.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.Must(os.WriteFile(path, []byte(text), 0o600))
}

func (s *rabbitSetup) run(args ...string) *testcluster.Process {
	return testcluster.Command{Args: args, Env: s.env}.Start(s.t)
}

// serve returns when the check of the image's container passes.
func (s *rabbitSetup) serve() *testcluster.Process {
	node := s.run("serve")
	s.ctl("await_startup")
	s.ctl("check_if_ready")
	return node
}

func (s *rabbitSetup) ctl(args ...string) string {
	return succeeds(s.t, s.run(append([]string{"ctl", "-s"}, args...)...))
}

// certify writes NAME.pem and NAME.key. Without an issuer the certificate signs itself.
func (s *rabbitSetup) certify(name string, authority bool, issuer *tls.Certificate) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: authority, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	s.Must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	s.Must(err)
	s.write(name+".pem", certificatePEM(der))
	s.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	pair, err := tls.LoadX509KeyPair(filepath.Join(s.dir, name+".pem"), filepath.Join(s.dir, name+".key"))
	s.Must(err)
	return &pair
}

func certificatePEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// fetch returns the status and the body of a page, after any redirect.
func (s *rabbitSetup) fetch(config *tls.Config, url string) (int, string) {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: Patience}
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.Must(err)
	return response.StatusCode, string(body)
}

func (s *rabbitSetup) serves(config *tls.Config, url string, status int, text string) {
	s.t.Helper()
	got, body := s.fetch(config, url)
	s.True(got == status && strings.Contains(body, text), "%s gave %d and %.300q", url, got, body)
}

func (s *rabbitSetup) says(output string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		s.True(strings.Contains(output, text), "%q is not in %s", text, output)
	}
	s.True(!strings.Contains(output, "s3cret"), "a secret is in %s", output)
}

func TestRabbitConfIsObeyed(t *testing.T) {
	t.Parallel()
	s := newRabbitSetup(t)
	s.write("rabbitmq.conf", `
listeners.tcp.1 = $(AMQP)
management.tcp.ip = 127.0.0.1
management.tcp.port = $(HTTP_PORT)
management.path_prefix = /mq
prometheus.tcp.ip = 127.0.0.1
prometheus.tcp.port = $(SPARE_PORT)
prometheus.path = /m
prometheus.return_per_object_metrics = true
default_user = app
default_pass = 's3cret#'
default_vhost = shop
default_user_tags.monitoring = true
default_permissions.configure = ^app\.
default_queue_type = quorum
cluster_name = orders
definitions.import_backend = local_filesystem
definitions.local.path = $(DIR)/definitions
definitions.skip_if_unchanged = true
heartbeat = 1
channel_max = 10
frame_max = 16384
consumer_timeout = 1000
vm_memory_high_watermark.absolute = 3Gi
disk_free_limit.relative = 0.001
log.file = $(DIR)/log/mq.log
log.file.formatter = json
hipe_compile = true
`)
	s.write("conf.d/10-more.conf", "heartbeat = 40\r\n")
	s.write("definitions/1.json", `{"vhosts": [{"name": "other"}], "queues": [{"vhost": "shop", "name": "kept", "durable": true}]}`)
	s.write("definitions/2.json", `{"queues": [{"vhost": "other", "name": "gone", "durable": true}]}`)
	s.write("enabled_plugins", "[rabbitmq_management,rabbitmq_tracing].")
	s.write("advanced.config", "[].")
	s.env = append(s.env, "WARREN_DEFAULT_USER=app", "WARREN_CHANNEL_MAX=20", "WARREN_LOG_FORMAT=json")

	s.says(succeeds(t, s.run("check-config")), "default-pass = (hidden)", "heartbeat = 40s  ("+s.dir+"/conf.d/10-more.conf:1: heartbeat)",
		"rabbitmq.conf:28: hipe_compile", "channel_max: Warren's own setting channel-max wins", "rabbitmq_tracing", "The settings are valid.")
	s.True(Err(os.Stat(s.node.DataDir)) != nil && Err(os.Stat(s.dir+"/log")) != nil, "check-config wrote something")

	node := s.serve()
	conn, err := s.DialAs(0, "app", "s3cret#", "shop")
	s.Must(err)
	s.Equal("the terms", fmt.Sprint(conn.Config.Heartbeat, conn.Config.ChannelMax, conn.Config.FrameSize), "40s 20 16384")
	s.Equal("users", s.ctl("list_users"), "app  [monitoring]\n")
	s.Equal("permissions", strings.Fields(s.ctl("list_permissions", "-p", "shop")), []string{"app", `^app\.`, ".*", ".*"})
	s.Equal("queues", s.ctl("list_queues", "-p", "shop", "name", "type")+s.ctl("list_queues", "-p", "other", "name", "type"), "kept  quorum\ngone  quorum\n")

	web := "http://app:s3cret%23@" + s.node.HTTPAddr
	s.serves(nil, web+"/mq/api/overview", 200, `"cluster_name":"orders"`)
	s.serves(nil, web+"/mq/api/nodes", 200, `"mem_limit":3221225472`)
	s.serves(nil, web+"/mq/api/queues/shop/kept", 200, `"name":"kept"`)
	s.serves(nil, web+"/api/overview", 404, "")
	s.serves(nil, web+"/", 200, "<html")
	s.serves(nil, web+"/readyz", 200, "ok")
	s.serves(nil, "http://"+s.node.DebugAddr+"/m", 200, `queue="kept"`)

	ch, err := conn.Channel()
	s.Must(err)
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	s.Must(ch.Publish("", "kept", false, false, amqp.Publishing{}))
	s.Must(Err(ch.Consume("kept", "", false, false, false, false, nil)))
	s.Eventually("the consumer times out", ch.IsClosed)
	s.says(fmt.Sprint(<-closed), "Timeout value used: 1000 ms")

	s.ctl("delete_queue", "-p", "other", "gone")
	node.AwaitOutput("Server startup complete")
	node.Stop(syscall.SIGTERM)
	file, err := os.ReadFile(s.dir + "/log/mq.log")
	s.Must(err)
	for _, log := range []string{string(file), node.Stderr()} {
		s.says(log, "Server startup complete")
		s.Equal("lines on the ignored key", strings.Count(log, "hipe_compile"), 1)
		for line := range strings.Lines(log) {
			s.True(json.Valid([]byte(line)), "%q is not JSON", line)
		}
	}
	s.serve()
	s.Equal("queues of unchanged definitions", s.ctl("list_queues", "-p", "other", "name"), "")
}

func TestRabbitConfThatAllowsOnlyTLS(t *testing.T) {
	t.Parallel()
	s := newRabbitSetup(t)
	root := s.certify("root", true, nil)
	middle := s.certify("middle", true, root)
	client, stranger := s.certify("guest", false, root), s.certify("stranger", false, nil)
	s.certify("node", false, middle)
	unlisted := s.certify("unlisted", true, root)
	belowListed, belowUnlisted := s.certify("guest", false, middle), s.certify("guest", false, unlisted)
	belowUnlisted.Certificate = append(belowUnlisted.Certificate, unlisted.Leaf.Raw)
	console := s.certify("console", false, nil)
	s.write("ca.pem", certificatePEM(root.Leaf.Raw)+certificatePEM(middle.Leaf.Raw))
	s.write("rabbitmq.conf", `
listeners.tcp = none
listeners.ssl.1 = $(AMQP)
listeners.ssl.2 = 127.0.0.1:$(SPARE_PORT)
ssl_options.cacertfile = $(DIR)/ca.pem
ssl_options.certfile = $(DIR)/node.pem
ssl_options.keyfile = $(DIR)/node.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
ssl_options.versions.1 = tlsv1.3
ssl_options.depth = 0
auth_mechanisms.1 = EXTERNAL
ssl_cert_login_from = common_name
management.ssl.ip = 127.0.0.1
management.ssl.port = $(HTTP_PORT)
management.ssl.certfile = $(DIR)/console.pem
management.ssl.keyfile = $(DIR)/console.key
`)
	s.serve().AwaitOutput("amqp=none http=none")
	s.ctl("check_port_connectivity")

	trusting := func(authority, own *tls.Certificate) *tls.Config {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
		config.RootCAs.AddCert(authority.Leaf)
		if own != nil {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
		}
		return config
	}
	dial := func(url string, config *tls.Config, login amqp.Authentication) error {
		conn, err := amqp.DialConfig(url, amqp.Config{TLSClientConfig: config, SASL: []amqp.Authentication{login}})
		if err != nil {
			return err
		}
		return conn.Close()
	}
	external, older := &amqp.ExternalAuth{}, trusting(root, client)
	older.MaxVersion = tls.VersionTLS12
	for _, address := range []string{s.node.AMQPAddr, s.node.DebugAddr} {
		s.Must(dial("amqps://"+address, trusting(root, client), external))
		for what, err := range map[string]error{
			"no TLS":                               dial("amqp://"+address, nil, external),
			"no certificate":                       dial("amqps://"+address, trusting(root, nil), external),
			"another authority's":                  dial("amqps://"+address, trusting(root, stranger), external),
			"too long a chain":                     dial("amqps://"+address, trusting(root, belowUnlisted), external),
			"too long a chain, by the node's file": dial("amqps://"+address, trusting(root, belowListed), external),
			"TLS 1.2":                              dial("amqps://"+address, older, external),
			"a password":                           dial("amqps://"+address, trusting(root, client), &amqp.PlainAuth{Username: "guest", Password: "guest"}),
		} {
			s.True(err != nil, "a client with %s got in", what)
		}
	}
	_, overview := s.fetch(trusting(console, nil), "https://guest:guest@"+s.node.HTTPAddr+"/api/overview")
	s.says(overview, `"protocol":"amqp/ssl"`, `"protocol":"https"`)
	s.True(!strings.Contains(overview, `"protocol":"amqp"`) && !strings.Contains(overview, `"protocol":"http"`), "a plain port is open: %s", overview)
}

func TestRabbitConfThatCannotBeObeyedStopsTheStart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, text, want string }{
		{"rabbitmq.conf", "default_pass = s3cret\nauth_backends.1 = amqp", "rabbitmq.conf:2: auth_backends.1"},
		{"conf.d/a.conf", "listener.tcp = none", "a.conf:1: listener.tcp: unknown key: did you mean listeners.tcp?"},
		{"rabbitmq.config", `[{rabbit, [{default_pass, <<"s3cret">>}]}].`, "default_pass = PASSWORD"},
		{"rabbitmq.conf", "load_definitions = /nowhere.json", "/nowhere.json"},
		{"rabbitmq.conf", "listeners.ssl.1 = $(AMQP)\nssl_options.certfile = /nowhere.pem", "/nowhere.pem"},
	} {
		s := newRabbitSetup(t)
		s.write(c.file, c.text)
		serve, check := s.run("serve"), s.run("check-config")
		s.Equal("exit status", serve.Wait(), 1)
		failsWith(t, check, "the node would not start")
		s.says(check.Stdout()+check.Stderr(), c.want)
		s.says(serve.Stderr(), c.want)
	}
}

func TestRabbitDefinitionsLeaveOutTheDefaultUser(t *testing.T) {
	t.Parallel()
	const loaded = "load_definitions = $(DIR)/definitions.json\n"
	for name, c := range map[string]struct {
		conf  string
		env   []string
		users []string
	}{
		"keys":            {conf: loaded + "default_user = admin\ndefault_pass = admin"},
		"variables":       {conf: loaded, env: []string{"RABBITMQ_DEFAULT_USER=admin", "RABBITMQ_DEFAULT_PASS=admin"}},
		"guest":           {conf: loaded + "loopback_users.guest = false"},
		"own definitions": {conf: loaded, env: []string{"WARREN_DEFINITIONS=DIR/definitions.json"}, users: []string{"guest", "[administrator]"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRabbitSetup(t)
			s.write("rabbitmq.conf", "listeners.tcp = none\n"+c.conf)
			s.write("definitions.json", `{"vhosts": [{"name": "shop"}]}`)
			s.env = append(s.env, "WARREN_HTTP_ADDR=none")
			for _, variable := range c.env {
				s.env = append(s.env, strings.Replace(variable, "DIR", s.dir, 1))
			}
			node := s.serve()
			s.Equal("users", fmt.Sprint(strings.Fields(s.ctl("list_users"))), fmt.Sprint(c.users))
			if c.users == nil {
				node.AwaitOutput("made no default user")
			}
		})
	}
}

func TestRemoteGuestIsToldWhatToSet(t *testing.T) {
	t.Parallel()
	addresses, _ := net.InterfaceAddrs() // with none, the test is skipped
	i := slices.IndexFunc(addresses, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast()
	})
	if i < 0 || runtime.GOOS != "linux" {
		t.Skip("it needs to reach loopback from another address of this machine")
	}
	s := newRabbitSetup(t)
	s.write("rabbitmq.conf", "listeners.tcp.1 = $(AMQP)\nmanagement.tcp.ip = 0.0.0.0\nmanagement.tcp.port = $(HTTP_PORT)")
	node := s.serve()
	node.AwaitOutput("http=0.0.0.0:") // it would be [::] if the socket served IPv6 too
	s.ctl("check_port_connectivity")

	network, _ := addresses[i].(*net.IPNet)
	remote := &net.Dialer{LocalAddr: &net.TCPAddr{IP: network.IP}, Timeout: Patience}
	_, err := amqp.DialConfig("amqp://guest:guest@"+s.node.AMQPAddr, amqp.Config{Dial: remote.Dial})
	s.True(err != nil, "a remote guest got in")
	node.AwaitOutput("WARREN_LOOPBACK_USERS=none") // this client does not ask to be told the reason
	s.Must(Err(s.DialAs(0, "guest", "guest", "/")))

	client := &http.Client{Transport: &http.Transport{DialContext: remote.DialContext, DisableKeepAlives: true}, Timeout: Patience}
	response, err := client.Get("http://guest:guest@" + s.node.HTTPAddr + "/api/overview")
	s.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.Must(err)
	s.Equal("the status", response.StatusCode, http.StatusUnauthorized)
	s.says(string(body), "WARREN_LOOPBACK_USERS=none")
}

func TestCtlFindsANodeWithNoListener(t *testing.T) {
	t.Parallel()
	s := newRabbitSetup(t)
	s.write("mine.conf", "listeners.tcp = none\ndefault_vhost = shop")
	s.env = append(s.env, "WARREN_RABBITMQ_DIR=", "WARREN_CONFIG="+s.dir+"/mine.conf", "WARREN_HTTP_ADDR=none")
	s.serve().AwaitOutput("serves no AMQP clients")
	s.Equal("vhosts", s.ctl("list_vhosts"), "shop\n")
	s.ctl("status")
}

func TestClassicPeerDiscoveryFoundsACluster(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs several loopback addresses")
	}
	t.Parallel()
	s := newRabbitSetup(t)
	s.write("rabbitmq.conf", `
cluster_formation.peer_discovery_backend = classic_config
cluster_formation.classic_config.nodes.1 = rabbit@127.0.0.1
cluster_formation.classic_config.nodes.2 = rabbit@127.0.0.2
cluster_formation.classic_config.nodes.3 = rabbit@127.0.0.3
listeners.tcp = none
`)
	common := append(s.env, "RABBITMQ_ERLANG_COOKIE=s3cret", "WARREN_HTTP_ADDR=none")
	var nodes []*testcluster.Process
	for _, host := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"} {
		s.env = append(slices.Clip(common), "RABBITMQ_NODENAME=rabbit@"+host, "WARREN_DATA_DIR="+filepath.Join(s.node.DataDir, host),
			"WARREN_RPC_ADDR="+host+":"+portOf(s.node.RPCAddr), "WARREN_GOSSIP_ADDR="+host+":"+portOf(s.node.GossipAddr))
		nodes = append(nodes, s.run("serve"))
	}
	for _, node := range nodes {
		node.AwaitOutput("Server startup complete")
		s.says(node.Stderr())
	}
	s.says(s.ctl("cluster_status"), "127.0.0.1", "127.0.0.2", "127.0.0.3")
}
