package router

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router/linkspec"
)

// This file refuses stored data that this release does not know. To skip such data, or to guess its meaning,
// would leave this node with another topology than its peers for good. So an error here stops the metadata group.
//
// These checks are not validation. They ask only whether a name or a value has a meaning here, and whatever
// an earlier release could propose must pass them.

func decodeCommand(data []byte) (*command, error) {
	c := new(command)
	if err := decodeVersioned(data, c); err != nil {
		return nil, err
	}
	if names := c.operations(); len(names) != 1 {
		return nil, fmt.Errorf("it has %d operations %v, and must have one", len(names), names)
	}
	return c, cmp.Or(checkLevel(c.Level), c.checkKnown())
}

var (
	commandOperations = alternatives[command]("MatchResults", "Origin", "Messages", "WhileStandby")
	snapshotItemKinds = alternatives[snapshotItem]("Matches")
)

// alternatives lists the fields of which a record has at most one set: its pointers and slices, but for some.
func alternatives[T command | snapshotItem](except ...string) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(reflect.TypeFor[T]()), func(f reflect.StructField) bool {
		return slices.Contains(except, f.Name) || f.Type.Kind() != reflect.Pointer && f.Type.Kind() != reflect.Slice
	})
}

func namesOfSet[T command | snapshotItem](record *T, fields []reflect.StructField) (names []string) {
	value := reflect.ValueOf(record).Elem()
	for _, f := range fields {
		if !value.FieldByIndex(f.Index).IsNil() {
			names = append(names, f.Name)
		}
	}
	return names
}

func (c *command) operations() []string { return namesOfSet(c, commandOperations) }

func checkLevel(level cluster.FeatureLevel) error {
	if level > highestLevel {
		return fmt.Errorf("it needs feature level %d, and this release knows level %d", level, highestLevel)
	}
	return nil
}

func (c *command) checkKnown() error {
	switch {
	case c.Precondition > MustBeNew:
		return fmt.Errorf("unknown precondition %d", c.Precondition)
	case c.DeclareQueue != nil:
		return c.DeclareQueue.checkKnown()
	case c.DeclareExchange != nil:
		return c.DeclareExchange.checkKnown()
	case c.PutVhost != nil:
		return c.PutVhost.checkKnown()
	case c.VhostLimits != nil:
		return c.VhostLimits.CheckNames(vhostLimits...)
	case c.PutPolicy != nil:
		return c.PutPolicy.checkKnown()
	case c.PutLink != nil:
		return c.PutLink.checkKnown()
	case c.Seed != nil:
		return checkUserKnown(c.Seed.User)
	case c.Import != nil:
		return c.Import.checkKnown()
	case c.Audit != nil:
		return firstError(c.Audit, checkClassKnown)
	}
	return c.CheckKnown()
}

func (c *importDefinitions) checkKnown() error {
	return cmp.Or(
		firstError(c.Users, checkUserKnown),
		firstError(c.Vhosts, (*vhostChange).checkKnown),
		firstError(c.VhostLimits, func(l *auth.LimitsChange) error { return l.CheckNames(vhostLimits...) }),
		firstError(c.Policies, (*policyRecord).checkKnown),
		firstError(c.Links, (*linkRecord).checkKnown),
		firstError(c.Exchanges, (*exchangeRecord).checkKnown),
		firstError(c.Queues, (*declareQueue).checkKnown),
	)
}

func firstError[T any](list []T, check func(*T) error) error {
	for i := range list {
		if err := check(&list[i]); err != nil {
			return err
		}
	}
	return nil
}

func (item *snapshotItem) checkKnown() error {
	if names := namesOfSet(item, snapshotItemKinds); len(names) > 1 {
		return fmt.Errorf("an item is of %d kinds at once: %v", len(names), names)
	}
	switch {
	case item.Vhost != nil:
		return cmp.Or(checkQueueTypeKnown(item.Vhost.DefaultQueueType), item.Vhost.Limits.CheckNames(vhostLimits...))
	case item.Policy != nil:
		return item.Policy.checkKnown()
	case item.Link != nil:
		return item.Link.checkKnown()
	case item.Queue != nil:
		return item.Queue.checkKnown()
	case item.Exchange != nil:
		return item.Exchange.checkKnown()
	case item.Audit != nil:
		return checkClassKnown(&item.Audit.Event)
	}
	return nil
}

func checkUserKnown(u *auth.HashedUserChange) error { return (&auth.Command{PutUser: u}).CheckKnown() }

// checkQueueTypeKnown accepts the two ways to name no type.
func checkQueueTypeKnown(kind QueueType) error {
	if kind != "" && kind != undefinedType && !slices.Contains(queueTypes, kind) {
		return fmt.Errorf("unknown queue type %s", quote(string(kind)))
	}
	return nil
}

func (c *vhostChange) checkKnown() error {
	if c.DefaultQueueType == nil {
		return nil
	}
	return checkQueueTypeKnown(*c.DefaultQueueType)
}

func (r *policyRecord) checkKnown() error {
	if err := r.policy().checkKeys(); err != nil {
		return fmt.Errorf("%s: %w", resource{policyKind(r.Operator), r.Vhost, r.Name}, err)
	}
	return nil
}

func (r *linkRecord) checkKnown() error {
	if !slices.Contains(linkspec.Components, r.Component) {
		return fmt.Errorf("%s: unknown component %s", resource{"parameter", r.Vhost, r.Name}, quote(string(r.Component)))
	}
	return nil
}

func (c *declareQueue) checkKnown() error { return c.Queue.checkKnown() }

func (r *queueRecord) checkKnown() error {
	d := r.declaration().at(r.Level)
	if err := cmp.Or(checkLevel(r.Level), checkQueueTypeKnown(r.Type), (&Policy{Definition: r.Definition}).checkKeys()); err != nil {
		return fmt.Errorf("%s: %w", d.resource(), err)
	}
	if value, found := d.Arguments.Get(queueTypeArgument); found && d.namedType() == "" {
		return fmt.Errorf("%s: unknown queue type %s", d.resource(), quote(value.String()))
	}
	if r.Level == 0 { // its values may never have been validated
		return nil
	}
	return queueArguments.check(d.resource(), d.Arguments)
}

func (r *exchangeRecord) checkKnown() error {
	d := r.declaration().at(r.Level)
	if err := cmp.Or(checkLevel(r.Level), checkExchangeType(r.Type)); err != nil {
		return fmt.Errorf("%s: %w", d.resource(), err)
	}
	if r.Level == 0 { // its values may never have been validated
		return nil
	}
	return d.checkArguments()
}
