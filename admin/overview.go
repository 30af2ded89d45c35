package admin

import (
	"encoding/json"
	"iter"
	"runtime"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/router"
)

// overviewHandlers describe the cluster as a whole.
type overviewHandlers struct {
	stats   clusterStats
	router  *router.Router
	node    *cluster.Node
	version string
}

// clusterNameParameter is the global parameter that renames the cluster.
const clusterNameParameter = "cluster_name"

type overview struct {
	ClusterName       string               `json:"cluster_name"`
	Node              string               `json:"node"`
	ProductName       string               `json:"product_name"`
	ProductVersion    string               `json:"product_version"`
	RabbitMQVersion   string               `json:"rabbitmq_version"`
	ManagementVersion string               `json:"management_version"`
	FeatureLevel      cluster.FeatureLevel `json:"feature_level"`
	// rabbitmqadmin cannot do without these three.
	ErlangVersion     string `json:"erlang_version"`
	ErlangFullVersion string `json:"erlang_full_version"`
	EventQueue        int    `json:"statistics_db_event_queue"`

	// DisableStats and EnableQueueTotals repeat the request's parameters: no setting turns statistics off.
	DisableStats      bool `json:"disable_stats"`
	EnableQueueTotals bool `json:"enable_queue_totals"`

	ClusterTags               json.RawMessage  `json:"cluster_tags"`
	NodeTags                  struct{}         `json:"node_tags"`
	DefaultQueueType          router.QueueType `json:"default_queue_type"`
	OperatorPoliciesMayChange bool             `json:"is_op_policy_updating_enabled"`
	Retention                 retention        `json:"sample_retention_policies"`

	RatesMode     string       `json:"rates_mode"`
	ExchangeTypes []capability `json:"exchange_types"`
	MessageStats  clientStats  `json:"message_stats"`
	ObjectTotals  objectTotals `json:"object_totals"`
	QueueTotals   queueTotals  `json:"queue_totals"`
	// These are for monitoring users.
	ChurnRates *churnRates  `json:"churn_rates,omitempty"`
	Listeners  []listener   `json:"listeners,omitempty"`
	Contexts   []webContext `json:"contexts,omitempty"`
}

// retention has the ages, in seconds, up to which samples of each resolution are kept.
type retention struct {
	Global   []int `json:"global"`
	Basic    []int `json:"basic"`
	Detailed []int `json:"detailed"`
}

// A webContext is a port that serves HTTP.
type webContext struct {
	Node        string `json:"node,omitempty"`
	Description string `json:"description"`
	Path        string `json:"path"`
	IP          string `json:"ip"`
	Port        string `json:"port"`
}

// webContexts describes them in RabbitMQ's words, by which tools find the API.
func webContexts(node string, listeners []nodestats.Listener) []webContext {
	descriptions := map[string]string{"http": "RabbitMQ Management", "https": "RabbitMQ Management", "http/prometheus": "RabbitMQ Prometheus"}
	contexts := []webContext{}
	for _, l := range listeners {
		if description, web := descriptions[l.Protocol]; web {
			contexts = append(contexts, webContext{node, description, "/", l.Address.Addr().Unmap().String(), strconv.Itoa(int(l.Address.Port()))})
		}
	}
	return contexts
}

// A capability is a type of exchange, or a way to log in.
type capability struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

var exchangeTypes = []capability{
	{"direct", "Routes by the whole key", true},
	{"fanout", "Routes to every binding", true},
	{"headers", "Routes by headers", true},
	{"topic", "Routes by a pattern of the key's words", true},
	{"x-consistent-hash", "Spreads keys over its bindings, by weight", true},
	{"x-delayed-message", "Routes as x-delayed-type does, and delays by x-delay", true},
	{"x-local-random", "Routes to one queue by chance, on the publisher's node if it can", true},
	{"x-message-deduplication", "Routes to every binding, and drops repeats of x-deduplication-header", true},
	{"x-modulus-hash", "Spreads keys evenly over its bindings", true},
	{"x-random", "Routes to one binding by chance", true},
}

type objectTotals struct {
	Connections uint64 `json:"connections"`
	Channels    uint64 `json:"channels"`
	Consumers   uint64 `json:"consumers"`
	Queues      uint64 `json:"queues"`
	Exchanges   uint64 `json:"exchanges"`
}

type listener struct {
	Node      string `json:"node"`
	Protocol  string `json:"protocol"`
	IPAddress string `json:"ip_address"`
	Port      uint16 `json:"port"`
	TLS       bool   `json:"tls"`
}

func count[T any](items iter.Seq[T]) (n uint64) {
	for range items {
		n++
	}
	return n
}

func (h overviewHandlers) get(c *call) error {
	o := overview{
		ClusterName: h.clusterName(), Node: h.node.Name(), ProductName: "Warren", ProductVersion: h.version,
		RabbitMQVersion: compat.RabbitMQVersion, ManagementVersion: compat.RabbitMQVersion, FeatureLevel: h.node.Features.Level(),
		ErlangVersion: runtime.Version(), ErlangFullVersion: runtime.Version(), RatesMode: "basic", ExchangeTypes: exchangeTypes,
		DisableStats: c.flag("disable_stats"), EnableQueueTotals: c.flag("enable_queue_totals"),
		ClusterTags: clusterTags(c.view), DefaultQueueType: h.router.DefaultQueueType(), OperatorPoliciesMayChange: true,
		Retention: retention{Global: sampleAges, Basic: sampleAges, Detailed: []int{}},
	}
	monitors := c.user.Is(auth.Monitoring)
	question, err := h.stats.withHistory(c, nodestats.Question{Totals: true, Status: monitors})
	if err != nil {
		return err
	}
	answers := h.stats.collect(c, question)

	var sum nodestats.Totals
	stoppedIn, stopped := h.stats.countStopped(), uint64(0)
	for _, vhost := range c.vhosts(monitoringScope) {
		sum.Add(new(answers.Totals(vhost.Name)))
		stopped += stoppedIn[vhost.Name]
		o.ObjectTotals.Queues += count(c.view.QueuesIn(vhost.Name))
		o.ObjectTotals.Exchanges += count(c.view.Exchanges(vhost.Name))
	}
	o.ObjectTotals.Connections, o.ObjectTotals.Channels, o.ObjectTotals.Consumers = sum.Connections, sum.Channels, sum.Consumers
	o.MessageStats, o.QueueTotals = newClientStats(&sum.Traffic), newQueueTotals(&sum, o.ObjectTotals.Queues, stopped)

	if monitors {
		var churn nodestats.Churn
		for member, report := range answers.Reports() {
			churn.Add(&report.Churn)
			o.Contexts = append(o.Contexts, webContexts(member.Name, report.Status.Listeners)...)
			for _, l := range report.Status.Listeners {
				o.Listeners = append(o.Listeners, listener{member.Name, l.Protocol, l.Address.Addr().Unmap().String(), l.Address.Port(), l.TLS})
			}
		}
		o.ChurnRates = newChurnRates(&churn)
	}
	return send(c, o)
}

var sampleAges = []int{int(rate.FineAge.Seconds()), int(rate.MaxAge.Seconds())}

// clusterTags is the global parameter of that name, if it is an object.
func clusterTags(view *router.View) json.RawMessage {
	if tags := view.GlobalParameter("cluster_tags"); gjson.ParseBytes(tags).IsObject() {
		return tags
	}
	return json.RawMessage("{}")
}

func (h overviewHandlers) getVersion(c *call) error { return send(c, compat.RabbitMQVersion) }

// clusterName is the one that an administrator has set, or else the one that the cluster was founded with.
func (h overviewHandlers) clusterName() string {
	var name string
	if json.Unmarshal(h.router.View().GlobalParameter(clusterNameParameter), &name) != nil || name == "" {
		return h.node.ClusterName()
	}
	return name
}

type clusterName struct {
	Name string `json:"name"`
}

func (h overviewHandlers) getClusterName(c *call) error { return send(c, clusterName{h.clusterName()}) }

func (h overviewHandlers) putClusterName(c *call) error {
	spec, err := read[clusterName](c)
	if err != nil {
		return err
	}
	if spec.Name == "" {
		return missing("name")
	}
	value, _ := json.Marshal(spec.Name) // a string
	_, err = h.router.PutGlobalParameter(c.ctx, router.GlobalParameter{Name: clusterNameParameter, Value: value})
	return c.done(err)
}
