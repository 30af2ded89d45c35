package admin

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// bindingHandlers serve bindings.
type bindingHandlers struct {
	sessions callerSessions
}

type binding struct {
	Vhost           string      `json:"vhost"`
	Source          string      `json:"source"`
	Destination     string      `json:"destination"`
	DestinationType string      `json:"destination_type"`
	RoutingKey      string      `json:"routing_key"`
	Arguments       field.Table `json:"arguments"`
	PropertiesKey   string      `json:"properties_key"`
}

// Key uses the source as the name. Bindings with the same source keep their order.
func (b *binding) Key() (vhost, name string) { return b.Vhost, b.Source }
func (b *binding) Aliases() []string         { return []string{b.Destination, b.RoutingKey} }

func newBinding(b *router.Binding) *binding {
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	return &binding{b.Vhost, b.Source, b.Destination, kind, b.Key, b.Arguments, propertiesKey(b)}
}

// propertiesKey tells apart the bindings between the same two ends. Terraform stores it, so it must never change.
func propertiesKey(b *router.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Arguments) > 0 || key == "" {
		key += "~" + argumentsHash(b.Arguments)
	}
	return key
}

func argumentsHash(arguments field.Table) string {
	if len(arguments) == 0 {
		return ""
	}
	sum := sha256.Sum256(arguments.Canonical().Append(nil))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// withKey finds a binding by its propertiesKey. The topology operator does not encode the
// routing key in it, so that is tried next: as it stands, and then decoded as RabbitMQ would.
func withKey(bindings []*router.Binding, key string) *router.Binding {
	decoded, err := url.QueryUnescape(key)
	if err != nil {
		decoded = key
	}
	for _, matches := range []func(b *router.Binding) bool{
		func(b *router.Binding) bool { return propertiesKey(b) == key },
		func(b *router.Binding) bool { return plainKey(b) == key },
		func(b *router.Binding) bool { return plainKey(b) == decoded },
	} {
		if i := slices.IndexFunc(bindings, matches); i >= 0 {
			return bindings[i]
		}
	}
	return nil
}

func plainKey(b *router.Binding) string {
	if len(b.Arguments) == 0 {
		return b.Key
	}
	return b.Key + "~" + argumentsHash(b.Arguments)
}

// bindingsTo fails with 404 if there is no such destination.
func bindingsTo(c *call, name string, toExchange bool) (bindings []*router.Binding, err error) {
	if toExchange {
		_, err = c.view.Exchange(c.vhost(), name)
	} else if q, missing := findQueue(c); missing == nil {
		bindings = append(bindings, q.DefaultBinding())
	} else {
		err = missing
	}
	return slices.AppendSeq(bindings, c.view.BindingsTo(c.vhost(), name, toExchange)), err
}

// bindingEnds reads the two ends of a binding from the path.
func bindingEnds(c *call) (router.Binding, error) {
	b := router.Binding{Vhost: c.vhost(), Source: exchangeName(c.params["source"]), Destination: c.name()}
	switch c.params["kind"] {
	case "q":
	case "e":
		b.ToExchange, b.Destination = true, exchangeName(b.Destination)
	default:
		return b, notFound("a binding leads to q/QUEUE or to e/EXCHANGE")
	}
	return b, nil
}

func bindingsBetween(c *call) ([]*router.Binding, error) {
	ends, err := bindingEnds(c)
	if err != nil {
		return nil, err
	}
	// RabbitMQ lists nothing for an end that is missing, and the topology operator counts on that.
	bindings, _ := bindingsTo(c, ends.Destination, ends.ToExchange)
	return slices.DeleteFunc(bindings, func(b *router.Binding) bool { return b.Source != ends.Source }), nil
}

func findBinding(c *call) (*router.Binding, error) {
	bindings, err := bindingsBetween(c)
	if err != nil {
		return nil, err
	}
	if b := withKey(bindings, c.params["key"]); b != nil {
		return b, nil
	}
	return nil, notFound("no binding '%s' from '%s' to '%s' in vhost '%s'", c.params["key"], c.params["source"], c.name(), c.vhost())
}

func (h bindingHandlers) list(c *call) error {
	var bindings []*router.Binding
	for _, vhost := range c.vhosts(contentsScope) {
		for x := range c.view.Exchanges(vhost.Name) {
			if x.Name != "" || c.query.Get("implicit") != "false" {
				bindings = slices.AppendSeq(bindings, c.view.BindingsFrom(x))
			}
		}
	}
	return sendList(c, each(bindings, newBinding))
}

func (h bindingHandlers) listFrom(c *call) error {
	x, err := findExchange(c)
	if err != nil {
		return err
	}
	return sendList(c, each(slices.Collect(c.view.BindingsFrom(x)), newBinding))
}

func (h bindingHandlers) listToExchange(c *call) error {
	bindings, err := bindingsTo(c, exchangeName(c.name()), true)
	if err != nil {
		return err
	}
	return sendList(c, each(bindings, newBinding))
}

func (h bindingHandlers) listToQueue(c *call) error {
	bindings, err := bindingsTo(c, c.name(), false)
	if err != nil {
		return err
	}
	return sendList(c, each(bindings, newBinding))
}

func (h bindingHandlers) listBetween(c *call) error {
	bindings, err := bindingsBetween(c)
	if err != nil {
		return err
	}
	return sendList(c, each(bindings, newBinding))
}

func (h bindingHandlers) get(c *call) error {
	b, err := findBinding(c)
	if err != nil {
		return err
	}
	return send(c, newBinding(b))
}

func (h bindingHandlers) post(c *call) error {
	b, err := bindingEnds(c)
	if err != nil {
		return err
	}
	spec, err := read[struct {
		RoutingKey string      `json:"routing_key"`
		Arguments  field.Table `json:"arguments"`
	}](c)
	if err != nil {
		return err
	}
	b.Key, b.Arguments = spec.RoutingKey, spec.Arguments
	if err := h.sessions.with(c, func(s *session.Session) error { return s.Bind(c.ctx, b) }); err != nil {
		return err
	}
	if c.view.HasBinding(&b) { // the view is from before the call. The status stays 201, as in RabbitMQ
		c.w.Header().Set("Warren-Existed", "true")
	}
	// RabbitMQ's is relative too. Terraform decodes the key as a query, so a plus must not stand bare.
	c.w.Header().Set("Location", strictEscape(c.name())+"/"+strictEscape(propertiesKey(&b)))
	return c.put(true, nil)
}

// strictEscape gives a form that decodes alike as a path and as a query.
func strictEscape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func (h bindingHandlers) delete(c *call) error {
	b, err := findBinding(c)
	if err != nil {
		return err
	}
	return c.done(h.sessions.with(c, func(s *session.Session) error { return s.Unbind(c.ctx, *b) }))
}
