package amqp10

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func (r *managementRequest) postBinding() (managementReply, error) {
	var b router.Binding
	form := requestForm{
		texts: map[string]*string{
			"source": &b.Source, "binding_key": &b.Key, "destination_queue": &b.Destination, "destination_exchange": &b.Destination,
		},
		arguments: &b.Arguments,
	}
	if err := form.read(r.body); err != nil {
		return managementReply{}, err
	}
	b.ToExchange = !r.body.Get("destination_exchange").IsNull()
	if r.body.Get("source").IsNull() || b.ToExchange != r.body.Get("destination_queue").IsNull() {
		return managementReply{}, badRequest("a binding needs a source, and either destination_queue or destination_exchange")
	}
	if err := checkBindingEnds(b); err != nil {
		return managementReply{}, err
	}
	err := r.session.Bind(r.ctx, b)
	if fault.Is(err, fault.NotFound) { // what is missing is named in the body, not by the path
		err = statusError{http.StatusBadRequest, err}
	}
	return noContent, err
}

func checkBindingEnds(b router.Binding) error {
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return statusError{http.StatusForbidden, fault.Errorf(fault.AccessRefused, "operation not permitted on the default exchange")}
	}
	return nil
}

func (r *managementRequest) getBindings(query string) (managementReply, error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return managementReply{}, badRequest("the query %.200q is invalid: %v", query, err)
	}
	wanted, err := bindingNamed(values)
	if err != nil {
		return managementReply{}, err
	}
	bindings, err := r.bindingsLike(wanted)
	list := make([]wire.Value, len(bindings))
	for i, b := range bindings {
		destination, parameter := "destination_queue", "dstq"
		if b.ToExchange {
			destination, parameter = "destination_exchange", "dste"
		}
		location := fmt.Sprintf("/bindings/src=%s;%s=%s;key=%s;args=%s",
			convert.Escape(b.Source), parameter, convert.Escape(b.Destination), convert.Escape(b.Key), argumentsHash(b.Arguments))
		list[i] = wire.Map{
			member("source", wire.String(b.Source)),
			member(destination, wire.String(b.Destination)),
			member("binding_key", wire.String(b.Key)),
			member("arguments", convert.FromTable(b.Arguments)),
			member("location", wire.String(location)),
		}.Value()
	}
	return managementReply{http.StatusOK, wire.List(list...)}, err
}

// deleteBinding takes the last segment of a binding's location, still percent-encoded.
func (r *managementRequest) deleteBinding(segment string) (managementReply, error) {
	// It is a query but for its separator, and in a path + and & stand for themselves.
	values, err := url.ParseQuery(strings.NewReplacer(";", "&", "+", "%2B", "&", "%26").Replace(segment))
	if err != nil {
		return managementReply{}, badRequest("the binding %.200q is invalid: %v", segment, err)
	}
	b, err := bindingNamed(values)
	if err != nil {
		return managementReply{}, err
	}
	if hash := values.Get("args"); hash != "" {
		bindings, err := r.bindingsLike(b)
		i := slices.IndexFunc(bindings, func(b router.Binding) bool { return argumentsHash(b.Arguments) == hash })
		if i < 0 {
			return noContent, err
		}
		b = bindings[i]
	}
	return noContent, r.session.Unbind(r.ctx, b)
}

// bindingNamed returns a binding without its arguments.
func bindingNamed(values url.Values) (router.Binding, error) {
	if !values.Has("src") || !values.Has("key") || values.Has("dstq") == values.Has("dste") {
		return router.Binding{}, badRequest("a binding is named by src, key, and either dstq or dste")
	}
	b := router.Binding{
		Source: values.Get("src"), Key: values.Get("key"), Destination: values.Get("dstq") + values.Get("dste"), ToExchange: values.Has("dste"),
	}
	return b, checkBindingEnds(b)
}

// bindingsLike lists the bindings that differ from the given one at most in their arguments.
func (r *managementRequest) bindingsLike(wanted router.Binding) ([]router.Binding, error) {
	// This brings the node up to date with bindings that were made through others.
	if err := r.session.InspectExchange(r.ctx, wanted.Source); err != nil && !fault.Is(err, fault.NotFound) {
		return nil, err
	}
	bindings, err := r.session.Bindings(wanted.Source, wanted.Destination, wanted.ToExchange)
	return slices.DeleteFunc(bindings, func(b router.Binding) bool { return b.Key != wanted.Key }), err
}

// argumentsHash is empty for no arguments, so that a client can name such a binding without asking for its location.
func argumentsHash(arguments field.Table) string {
	if len(arguments) == 0 {
		return ""
	}
	digest := sha256.Sum256(arguments.Canonical().Append(nil))
	return base64.RawURLEncoding.EncodeToString(digest[:16])
}
