// Package survey has moved.
//
// Deprecated: use package nodestats.
package survey

import "github.com/warrenmq/warren/admin/internal/nodestats"

// Clients has moved.
type Clients = nodestats.Clients
