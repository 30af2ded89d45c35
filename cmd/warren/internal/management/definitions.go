package management

import (
	"context"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/router"
)

// Product is what Warren calls itself in an Overview.
const Product = "Warren"

// Import sends a definitions file as it is, for the cluster or for one vhost, and returns what was done or would be.
func (c *Client) Import(ctx context.Context, file []byte, dryRun bool, vhost ...string) (*router.Plan, error) {
	overview, err := Get[Overview](ctx, c, Path("overview"))
	if err != nil {
		return nil, err
	}
	if overview.ProductName != Product { // RabbitMQ would take a dry run for an import
		return nil, fmt.Errorf("%s is %s, not %s", c.base.Host, overview.ProductName, Product)
	}
	query := "?report=true"
	if dryRun {
		query = "?dry_run=true"
	}
	plan, err := Ask[router.Plan](ctx, c, Request{Method: http.MethodPost, Path: Path("definitions", vhost...) + query, Body: file})
	return &plan, err
}
