package management

import (
	"context"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/router"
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
func (c *Client) Import(ctx context.Context, file []byte, dryRun bool, vhost ...string) (*router.Plan, error) {
	if err := c.RequireWarren(ctx); err != nil { // RabbitMQ would take a dry run for an import
		return nil, err
	}
	query := "?report=true"
	if dryRun {
		query = "?dry_run=true"
	}
	plan, err := Ask[router.Plan](ctx, c, Request{Method: http.MethodPost, Path: Path("definitions", vhost...) + query, Body: file})
	return &plan, err
}
