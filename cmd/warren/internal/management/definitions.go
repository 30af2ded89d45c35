package management

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// Product is what Warren calls itself in an Overview.
const Product = "Warren"

// RequireWarren fails if the node is of another product.
func (c *Client) RequireWarren(ctx context.Context) error {
	overview, err := Get[Overview](ctx, c, Path("overview"))
	if err == nil && overview.ProductName != Product {
		return fmt.Errorf("%s is %s, not %s", c.base.Host, overview.ProductName, Product)
	}
	return err
}

// Import sends a definitions file as it is, for the cluster or for one vhost, and returns what was done or would be.
// A queue or an exchange that exists with other arguments is a conflict.
func (c *Client) Import(ctx context.Context, file []byte, dryRun bool, vhost ...string) (*router.Plan, error) {
	if err := c.RequireWarren(ctx); err != nil { // RabbitMQ would take a dry run for an import
		return nil, err
	}
	query := "?strict=true&report=true"
	if dryRun {
		query = "?strict=true&dry_run=true"
	}
	plan, err := Ask[router.Plan](ctx, c, Request{Method: http.MethodPost, Path: Path("definitions", vhost...) + query, Body: file})
	return &plan, err
}

// Definitions are a definitions file. Objects can be left out of it, but what each means is for Warren's import to say.
type Definitions struct {
	Lists map[string][]Object // by their keys
	// origin is the rest, which says who wrote the file. How far its policies reach depends on that.
	origin Object
}

// UnmarshalJSON reads a file.
func (d *Definitions) UnmarshalJSON(data []byte) error {
	var file Object
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	*d = Definitions{Lists: map[string][]Object{}, origin: Object{}}
	for key, text := range file {
		if text[0] != '[' {
			d.origin[key] = text
			continue
		}
		var objects []Object
		if err := json.Unmarshal(text, &objects); err != nil {
			return fmt.Errorf("its %s: %w", key, err)
		}
		d.Lists[key] = objects
	}
	return nil
}

// File returns what Import takes.
func (d Definitions) File() []byte {
	whole := Object{}
	maps.Copy(whole, d.origin)
	for key, objects := range d.Lists {
		whole[key], _ = json.Marshal(objects) // all of it was decoded from JSON
	}
	file, _ := json.Marshal(whole)
	return file
}

// Drop leaves objects out, and returns how many.
func (d Definitions) Drop(unwanted func(list string, o Object) bool) (dropped int) {
	for list, objects := range d.Lists {
		d.Lists[list] = slices.DeleteFunc(objects, func(o Object) bool { return unwanted(list, o) })
		dropped += len(objects) - len(d.Lists[list])
	}
	return dropped
}

// DropUser leaves out a user with its permissions, and reports whether it was there. An import then
// cannot lock out a caller who has that name.
func (d Definitions) DropUser(name string) bool {
	return d.Drop(func(list string, o Object) bool {
		return list == "users" && o.Text("name") == name || o["user"] != nil && o.Text("user") == name
	}) > 0
}

// kinds gives each list of a definitions file the word that Warren's plans use for its objects.
var kinds = map[string]string{
	"users": "user", "vhosts": "vhost", "permissions": "permission", "topic_permissions": "topic permission",
	"parameters": "parameter", "global_parameters": "global parameter", "policies": "policy",
	"exchanges": "exchange", "queues": "queue", "bindings": "binding",
}

// Identify names an object of a list as a router.Plan would.
func Identify(list string, o Object) router.Object {
	object := router.Object{Kind: kinds[list], Vhost: o.Text("vhost"), Name: o.Text("name")}
	switch {
	case list == "permissions":
		object.Name = o.Text("user")
	case list == "topic_permissions":
		object.Name = o.Text("user") + " on " + o.Text("exchange")
	case o.Text("component") == "operator_policy":
		object.Kind = "operator policy"
	case o.Text("component") == "vhost-limits":
		object.Kind = "vhost limits"
	case linkspec.Component(o.Text("component")).Portable():
		object.Kind = o.Text("component")
	case list == "bindings":
		binding := router.Binding{
			Vhost: object.Vhost, Source: o.Text("source"), Destination: o.Text("destination"),
			ToExchange: o.Text("destination_type") == "exchange", Key: o.Text("routing_key"),
		}
		_ = json.Unmarshal(o["arguments"], &binding.Arguments) // if they are bad, the import says so
		return binding.Object()
	}
	return object
}

// With returns a file that has the same writer, and other lists.
func (d Definitions) With(lists map[string][]Object) Definitions { return Definitions{lists, d.origin} }
