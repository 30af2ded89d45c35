package auth

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
)

// The names of limits.
const (
	MaxConnections = "max-connections" // of a user or a vhost
	MaxChannels    = "max-channels"    // of a user
	MaxQueues      = "max-queues"      // of a vhost
)

var userLimits = []string{MaxConnections, MaxChannels}

// Limits are the limits of a user or a vhost, by name. One that is absent or negative is unlimited.
type Limits map[string]int64

// Get returns a limit, if there is one.
func (l Limits) Get(name string) (limit int64, limited bool) {
	limit, set := l[name]
	return limit, set && limit >= 0
}

// MarshalJSON writes an object, even for nil.
func (l Limits) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]int64(l))
}

// UnmarshalJSON reads an object, or the [] that RabbitMQ writes for an empty one.
// A limit that is null is not set, where 0 would keep everyone out. The result is never nil.
func (l *Limits) UnmarshalJSON(data []byte) error {
	var given field.Table
	if err := given.UnmarshalJSON(data); err != nil {
		return fmt.Errorf("limits: %w", err)
	}
	*l = Limits{}
	for _, e := range given {
		if limit, ok := e.Value.Int(); ok {
			(*l)[e.Name] = limit
		} else if !e.Value.IsVoid() {
			return fmt.Errorf("the limit %.40q must be an integer, not the %s %.40q", e.Name, e.Value.Type(), e.Value)
		}
	}
	return nil
}

// CheckNames refuses a limit that is not one of the valid ones.
func (l Limits) CheckNames(valid ...string) error {
	return (&LimitsChange{Set: l}).CheckNames(valid...)
}

// CheckNames refuses a change that names a limit other than the valid ones.
func (c *LimitsChange) CheckNames(valid ...string) error {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(c.Set)), c.Clear) {
		if !slices.Contains(valid, name) {
			return fault.Errorf(fault.PreconditionFailed, "unknown limit '%.80s': expected %s", name, strings.Join(valid, " or "))
		}
	}
	return nil
}

// ApplyTo returns the changed limits, which are nil if none is left.
func (c *LimitsChange) ApplyTo(old Limits) Limits {
	limits := Limits{}
	for name, limit := range old {
		if !c.ClearAll && !slices.Contains(c.Clear, name) {
			limits[name] = limit
		}
	}
	maps.Copy(limits, c.Set)
	if len(limits) == 0 {
		return nil
	}
	return limits
}
