//go:build deploy

package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A setup is a folder of testdata/rabbitmq, with a Compose file that was written for RabbitMQ.
type setup struct {
	name, image string
	// prepare makes what git cannot hold: keys, and files of other owners.
	prepare string
	url     string
	uid     int // of the node's process
	// defined says that the set-up's definitions make the queue.
	defined bool
	// rabbitFiles is the mounted folder in which RabbitMQ has run.
	rabbitFiles string
	check       func(*testing.T)
}

const (
	appURL = "amqp://app:s3cret@127.0.0.1:5672/"

	// The certificates of the server and of the user app have one authority. The stranger's names app too, and signs itself.
	makeCertificates = `mkdir certs; cd certs
		new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}_key.pem -out ${name}_certificate.pem "$@"; }
		signed="-CA ca_certificate.pem -CAkey ca_key.pem -addext basicConstraints=CA:FALSE"
		new ca -subj /CN=authority
		new server -subj /CN=rabbitmq -addext subjectAltName=IP:127.0.0.1 $signed
		new client -subj /O=shop/CN=app $signed
		new stranger -subj /O=shop/CN=app
		cd ..
	`
)

var setups = []setup{
	{name: "variables", image: "warren", url: appURL + "shop", uid: 999, check: func(t *testing.T) {
		refused(t, "amqp://guest:guest@127.0.0.1:5672/shop", amqp.Config{})
		awaitOutput(t, "default-vhost = shop", "docker compose run --rm rabbitmq check-config")
	}},
	{name: "conf-file", image: "warren", url: "amqp://app:s3cret@127.0.0.1:5673/", uid: 999, check: func(t *testing.T) {
		nodes, err := getJSON[[]struct {
			DiskFreeLimit int64 `json:"disk_free_limit"`
		}]("http://app:s3cret@127.0.0.1:8080/api/nodes")
		if err != nil || len(nodes) != 1 || nodes[0].DiskFreeLimit != 1e9 {
			t.Errorf("the nodes are %+v, %v", nodes, err)
		}
	}},
	{name: "conf-d", image: "warren", url: "amqp://guest:guest@127.0.0.1:5672/shop", uid: 999, check: func(t *testing.T) {
		awaitOutput(t, "rabbitmq_queue_messages", "curl -fsS http://127.0.0.1:15692/metrics")
	}},
	{
		name: "tls-only", image: "warren", url: "amqps://app:s3cret@127.0.0.1:5671/?cacertfile=certs/ca_certificate.pem", uid: 999,
		prepare: makeCertificates + "chown 999:999 certs/server_key.pem", check: checkTLSOnly,
	},
	{
		name: "client-certificates", image: "warren", uid: 100, defined: true, rabbitFiles: "mnesia",
		url: "amqps://127.0.0.1:5671/?auth_mechanism=external&cacertfile=certs/ca_certificate.pem" +
			"&certfile=certs/client_certificate.pem&keyfile=certs/client_key.pem",
		prepare: makeCertificates + `mkdir -p mnesia/rabbit@9c1f; echo disc >mnesia/rabbit@9c1f/node-type.txt
			chown -R 100:101 mnesia certs; chmod 700 mnesia certs`,
		check: checkClientCertificates,
	},
	{
		name: "management-definitions", image: "warren:shell", url: appURL, uid: 999, defined: true, rabbitFiles: "data",
		prepare: `mkdir -p data/mnesia/rabbit@9c1f; echo disc >data/mnesia/rabbit@9c1f/node-type.txt
			printf KQZJXWVBNMPLRTYHGFDS >data/.erlang.cookie; chmod 400 data/.erlang.cookie; chown -R 999 data`,
	},
	{name: "definitions-folder", image: "warren:shell", url: appURL, uid: 1000, defined: true},
	{name: "plugins-command", image: "warren:shell", url: appURL, uid: 999, check: func(t *testing.T) {
		awaitOutput(t, "default-user = app", "docker compose run --rm rabbitmq check-config")
		awaitOutput(t, "Ping succeeded", `docker run --rm warren:shell sh -c "rabbitmq-server -detached && rabbitmqctl await_startup && rabbitmqctl ping"`)
	}},
	{name: "init-script", image: "warren:shell", url: appURL + "shop", uid: 999},
	{name: "cluster", image: "warren", url: appURL, uid: 999, check: func(t *testing.T) {
		run(t, "docker compose kill rabbit1")
		eventually(t, func() error { return withChannel("amqp://app:s3cret@127.0.0.1:5673/", holdsOneOrder) })
		run(t, "docker compose up --detach --wait --wait-timeout 120")
	}},
}

func TestComposeFilesOfRabbitMQ(t *testing.T) {
	for _, s := range setups {
		t.Run(s.name, s.test)
	}
}

func (s setup) test(t *testing.T) {
	dir := t.TempDir() + "/" + s.name
	must(t, os.CopyFS(dir, os.DirFS("e2e/deploy/testdata/rabbitmq/"+s.name)))
	t.Chdir(dir)
	file, err := os.ReadFile("compose.yaml")
	must(t, err)
	must(t, os.WriteFile("compose.yaml", regexp.MustCompile(`image: rabbitmq:\S+`).ReplaceAll(file, []byte("image: "+s.image)), 0o644))
	run(t, "%s", s.prepare)
	t.Cleanup(func() { run(t, "docker compose down --volumes") })
	logOnFailure(t, "docker compose ps --all; docker compose logs --tail 40")
	listRabbitFiles := "find " + s.rabbitFiles + ` -mindepth 1 -name warren -prune -o -printf '%p %U:%G %m %s %T@\n' | sort`
	var rabbitFiles string
	if s.rabbitFiles != "" {
		rabbitFiles = run(t, "%s", listRabbitFiles)
	}

	s.up(t)
	must(t, withChannel(s.url, func(ch *amqp.Channel) error { return sendOrder(t, ch, !s.defined) }))
	awaitOutput(t, fmt.Sprintf(" %d warren ", s.uid), "for id in $(docker compose ps --quiet); do docker top $id -o pid,uid,comm; done; echo .")
	if s.check != nil {
		s.check(t)
	}
	if s.rabbitFiles != "" {
		awaitOutput(t, "warren migrate", "docker compose logs")
	}

	// A node that the signal did not reach would be killed.
	run(t, "docker compose stop")
	if codes := run(t, "docker compose ps --all --format '{{.Service}} {{.ExitCode}}'"); strings.Contains(codes, "137") {
		t.Errorf("a container was killed:\n%s", codes)
	}
	run(t, "docker compose down")
	s.up(t)
	eventually(t, func() error { return withChannel(s.url, holdsOneOrder) })
	if s.rabbitFiles != "" {
		if now := run(t, "%s", listRabbitFiles); now != rabbitFiles {
			t.Errorf("RabbitMQ's files were\n%s\nand are\n%s", rabbitFiles, now)
		}
	}
}

func (s setup) up(t *testing.T) {
	t.Helper()
	run(t, "docker compose up --detach --wait --wait-timeout 120")
	// Some of the health checks pass as soon as a port is open.
	eventually(t, func() error { return withChannel(s.url, func(*amqp.Channel) error { return nil }) })
}

func sendOrder(t *testing.T, ch *amqp.Channel, declare bool) error {
	exchange, key := "events", "order.placed"
	if declare {
		exchange, key = "", "orders"
		if _, err := ch.QueueDeclare("orders", true, false, false, false, nil); err != nil {
			return err
		}
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	confirm, err := ch.PublishWithDeferredConfirmWithContext(t.Context(), exchange, key, false, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("order 1")})
	if err == nil && !confirm.Wait() {
		err = errors.New("the order was not confirmed")
	}
	return err
}

// holdsOneOrder leaves the order in its queue.
func holdsOneOrder(ch *amqp.Channel) error {
	order, found, err := ch.Get("orders", false)
	if err == nil && (!found || string(order.Body) != "order 1" || order.MessageCount != 0) {
		err = fmt.Errorf("the queue gives %q, with %d more", order.Body, order.MessageCount)
	}
	return err
}

func refused(t *testing.T, url string, config amqp.Config) {
	t.Helper()
	if conn, err := amqp.DialConfig(url, config); err == nil {
		_ = conn.Close()
		t.Errorf("%s lets a client in that it should refuse", url)
	}
}

// clientTLS trusts the set-up's authority, and shows the certificate of that name whatever the server asks for.
func clientTLS(t *testing.T, name string) *tls.Config {
	authority, err := os.ReadFile("certs/ca_certificate.pem")
	must(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if name != "" {
		pair, err := tls.LoadX509KeyPair("certs/"+name+"_certificate.pem", "certs/"+name+"_key.pem")
		must(t, err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

func checkTLSOnly(t *testing.T) {
	refused(t, appURL, amqp.Config{})
	old := clientTLS(t, "")
	old.MaxVersion = tls.VersionTLS12
	refused(t, "amqps://app:s3cret@127.0.0.1:5671/", amqp.Config{TLSClientConfig: old})
	awaitOutput(t, `"app"`, "curl -fsS --cacert certs/ca_certificate.pem https://app:s3cret@127.0.0.1:15671/api/whoami")
	if response, err := http.Get("http://127.0.0.1:15672/"); err == nil {
		_ = response.Body.Close()
		t.Error("the console is served without TLS")
	}
}

func checkClientCertificates(t *testing.T) {
	const url = "amqps://app:s3cret@127.0.0.1:5671/"
	external := []amqp.Authentication{&amqp.ExternalAuth{}}
	refused(t, appURL, amqp.Config{})
	refused(t, url, amqp.Config{TLSClientConfig: clientTLS(t, "")})
	refused(t, url, amqp.Config{TLSClientConfig: clientTLS(t, ""), SASL: external})
	refused(t, url, amqp.Config{TLSClientConfig: clientTLS(t, "stranger"), SASL: external})
	refused(t, url, amqp.Config{TLSClientConfig: clientTLS(t, "client")}) // with a password
}
