package migrate

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const (
	clientName     = "warren migrate "
	connectionName = "client_properties.connection_name"
	// requestTimeout allows for the lists of a large and busy broker.
	requestTimeout = 5 * time.Minute
	helloTimeout   = 30 * time.Second

	// RabbitMQ's statistics of a queue are some seconds old, and a new queue has none. Asked to do without
	// them, it names the policy that is in force now.
	withStatistics    = "?enable_queue_totals=true"
	withoutStatistics = "?disable_stats=true"
	// statisticsLag is how long they may take to catch up.
	statisticsLag = 12 * time.Second
)

// An endpoint is one of the two brokers.
type endpoint struct {
	flag     string // that names it
	api      *management.Client
	overview management.Overview
	amqpURL  string
	name     string // of this run's connections to it
}

func reach(ctx context.Context, flag, apiURL, amqpURL string) (e *endpoint, err error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	e = &endpoint{flag: flag, name: clientName + rand.Text()[:8]}
	e.api, err = management.Remote(apiURL)
	if err != nil {
		return nil, fmt.Errorf("%s is the URL of the management API: %w", flag, err)
	}
	e.overview, err = management.Get[management.Overview](ctx, e.api, management.Path("overview"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if amqpURL == "" {
		e.amqpURL = e.defaultAMQPURL()
		return e, nil
	}
	if e.amqpURL, err = e.withLogin(amqpURL); err != nil {
		return nil, fmt.Errorf("%s-amqp: %w", flag, err)
	}
	return e, nil
}

// withLogin checks an AMQP URL, and gives it the API's login if it has none.
func (e *endpoint) withLogin(amqpURL string) (string, error) {
	if _, err := amqpclient.Parse(amqpURL); err != nil {
		return "", err
	}
	given, _ := url.Parse(amqpURL) // it has just been checked
	if given.User == nil {
		given.User = e.api.User()
	}
	return given.String(), nil
}

// defaultAMQPURL is the API's host and login, with the port that it reports. It has TLS if the API does.
func (e *endpoint) defaultAMQPURL() string {
	address, protocol := url.URL{Scheme: "amqp", User: e.api.User()}, "amqp"
	if e.api.URL().Scheme == "https" {
		address.Scheme, protocol = "amqps", "amqp/ssl"
	}
	port := map[string]int{"amqp": 5672, "amqps": 5671}[address.Scheme]
	for _, listener := range e.overview.Listeners {
		if listener.Node == e.overview.Node && listener.Protocol == protocol {
			port = listener.Port
		}
	}
	address.Host = net.JoinHostPort(e.api.URL().Hostname(), strconv.Itoa(port))
	return address.String()
}

func (e *endpoint) String() string {
	return fmt.Sprintf("%s %s at %s", e.overview.ProductName, e.overview.ProductVersion, e.api.URL().Host)
}

func (e *endpoint) isWarren() bool { return e.overview.ProductName == management.Product }

// product is the name by which messages for people call the broker. RabbitMQ's commercial editions report others.
func (e *endpoint) product() string {
	if e.isWarren() {
		return management.Product
	}
	return "RabbitMQ"
}

func (e *endpoint) hasExchangeType(name string) bool {
	return slices.Contains(namesOf(e.overview.ExchangeTypes), name)
}

// isRabbitMQBefore reports whether the broker is a RabbitMQ older than the given release.
func (e *endpoint) isRabbitMQBefore(major, minor int) bool {
	var version [2]int
	_, err := fmt.Sscanf(e.overview.RabbitMQVersion, "%d.%d", &version[0], &version[1])
	return !e.isWarren() && err == nil && slices.Compare(version[:], []int{major, minor}) < 0
}

func (e *endpoint) dial(ctx context.Context, vhost string) (*amqpclient.Connection, error) {
	connection, err := amqpclient.Dial(ctx, e.amqpURL, vhost, e.name)
	if err != nil && amqpclient.Code(err) == 0 {
		err = fmt.Errorf("%w (%s-amqp gives another address)", err, e.flag)
	}
	return connection, err
}

// A noAnswer is the failure of a request that the broker has not refused.
type noAnswer struct{ error }

func (e *endpoint) failure(path string, err error) error {
	err = fmt.Errorf("%s: %s: %w", e.flag, path, err)
	if management.Status(err) == 0 {
		return noAnswer{err}
	}
	return err
}

func get[T any](ctx context.Context, e *endpoint, path string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := management.Get[T](ctx, e.api, path)
	if err != nil {
		err = e.failure(path, err)
	}
	return answer, err
}

func put[T any](ctx context.Context, e *endpoint, path string, object T) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := management.Put(ctx, e.api, path, object); err != nil {
		return e.failure(path, err)
	}
	return nil
}

// delete succeeds if the object is not there.
func (e *endpoint) delete(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := e.api.Call(ctx, http.MethodDelete, path); err != nil && management.Status(err) != http.StatusNotFound {
		return e.failure(path, err)
	}
	return nil
}

func (e *endpoint) list(ctx context.Context, route string) ([]management.Object, error) {
	return get[[]management.Object](ctx, e, management.Path(route))
}

func (e *endpoint) connections(ctx context.Context) ([]management.Object, error) {
	return e.list(ctx, "connections?columns=name,vhost,client_properties")
}

// serves reports whether this run's open connections to other have arrived at e, which must be Warren:
// RabbitMQ's list lags. Behind mapped ports, the port that an API reports can well be another broker's.
func (e *endpoint) serves(ctx context.Context, other *endpoint) (bool, error) {
	connections, err := e.connections(ctx)
	return slices.ContainsFunc(connections, func(c management.Object) bool { return c.Text(connectionName) == other.name }), err
}

// queues returns what the API says of each queue.
func (e *endpoint) queues(ctx context.Context, query string) (map[queueName]management.Object, error) {
	list, err := e.list(ctx, "queues"+query)
	queues := map[queueName]management.Object{}
	for _, q := range list {
		queues[queueName{q.Text("vhost"), q.Text("name")}] = q
	}
	return queues, err
}
