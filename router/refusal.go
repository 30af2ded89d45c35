package router

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
)

const (
	reservedPrefix  = "amq."
	generatedPrefix = reservedPrefix + "gen-"
	// maxShortString is AMQP's limit, in bytes, on a name, a routing key and a reply text.
	maxShortString = 255
)

// A resource is a queue or an exchange as error texts name it.
type resource struct{ kind, vhost, name string }

func (r resource) String() string { return r.kind + " '" + r.name + "' in vhost '" + r.vhost + "'" }

func errNotFound(r resource) error { return fault.Errorf(fault.NotFound, "no %s", r) }

func errReserved(kind, name string) error {
	return fault.Errorf(fault.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", kind, name)
}

func errDefaultExchange() error {
	return fault.Errorf(fault.AccessRefused, "operation not permitted on the default exchange")
}

func errLocked(q *Queue) error {
	return fault.Errorf(fault.Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on "+
		"another connection or the exclusive property value does not match that of the original declaration.", q)
}

func errArgument(name string, r resource, reason string) error {
	return fault.Errorf(fault.PreconditionFailed, "invalid arg '%s' for %s: %s", name, r, reason)
}

func checkShort(what, text string) error {
	if len(text) > maxShortString {
		return fault.Errorf(fault.PreconditionFailed, "the %s has %d bytes, and the limit is %d", what, len(text), maxShortString)
	}
	return nil
}

// checkName refuses the name of a vhost, a user, a policy or a parameter.
func checkName(kind, name string) error {
	if name == "" {
		return fault.Errorf(fault.PreconditionFailed, "the %s has no name", kind)
	}
	return checkShort(kind+" name", name)
}

// Reserved reports whether a name is one that only the server gives to a queue or an exchange.
func Reserved(name string) bool { return strings.HasPrefix(name, reservedPrefix) }

// ServerNamed reports whether a queue's name is of the form that the server gives.
func ServerNamed(name string) bool {
	return strings.HasPrefix(name, generatedPrefix) || isOwnQueue(name)
}

func checkQueueName(name string) error {
	if Reserved(name) {
		return errReserved("queue", name)
	}
	return checkName("queue", name)
}

// quote shows a value, cut short so that it leaves room for the rest of a reply text.
func quote(text string) string {
	short := fmt.Sprintf("%.80s", text)
	if len(short) < len(text) {
		short += "..."
	}
	return "'" + short + "'"
}

func describe(value field.Value) string {
	return "the value " + quote(value.String()) + " of type '" + value.Type() + "'"
}

// A difference is one way in which a declaration conflicts with what exists.
type difference struct {
	incident.Difference
	verbose string // in RabbitMQ's words
	brief   string
}

type differences []difference

// maxDifferences bounds what is told of arguments that a client has made up.
const maxDifferences = 64

func (d *differences) compare(name string, received, current field.Value) {
	d.compareArgument(name, field.Table{{Name: name, Value: received}}, field.Table{{Name: name, Value: current}})
}

func (d *differences) compareFlag(name string, received, current bool) {
	d.compare(name, field.Bool(received), field.Bool(current))
}

func (d *differences) compareArgument(name string, receivedArguments, currentArguments field.Table) {
	received, isReceived := receivedArguments.Get(name)
	current, isCurrent := currentArguments.Get(name)
	if isReceived == isCurrent && received.Equal(current) {
		return
	}
	add := func(received, current, briefReceived, briefCurrent string) {
		*d = append(*d, difference{
			Difference: incident.Difference{Name: name, Received: incident.SettingOf(receivedArguments, name), Current: incident.SettingOf(currentArguments, name)},
			verbose:    "received " + received + " but current is " + current,
			brief:      "received " + briefReceived + ", current " + briefCurrent,
		})
	}
	switch briefReceived, briefCurrent := quote(received.String()), quote(current.String()); {
	case !isReceived:
		add("none", describe(current), "none", briefCurrent)
	case !isCurrent:
		add(describe(received), "none", briefReceived, "none")
	case received.String() == current.String(): // only the types can show what differs
		add(describe(received), describe(current), "a "+received.Type(), "a "+current.Type())
	default:
		add(briefReceived, briefCurrent, briefReceived, briefCurrent)
	}
}

// refusal is nil if there is no difference. Otherwise it also tells of the arguments that differ and are not compared.
func (d *differences) refusal(r resource, received, current field.Table) error {
	if len(*d) == 0 {
		return nil
	}
	conflict, refused := &incident.Conflict{Refusal: d.reply(r)}, len(*d)
	names := slices.Concat(received, current).Canonical()
	for _, e := range names[:min(len(names), maxDifferences)] {
		if !slices.ContainsFunc(*d, func(known difference) bool { return known.Name == e.Name }) {
			d.compareArgument(e.Name, received, current)
		}
	}
	for i, each := range *d {
		each.Ignored = i >= refused
		conflict.Differences = append(conflict.Differences, each.Difference)
	}
	return conflict
}

// reply starts as RabbitMQ's text, which stops at the first difference. It goes on to name as
// many of the others as fit in a reply text, and adds their values while there is space.
func (d *differences) reply(r resource) error {
	const separator = "; also "
	const prefix = "PRECONDITION_FAILED - " // AMQP puts it before the text, within the same limit
	first, rest := (*d)[0], (*d)[1:]
	text := fmt.Sprintf("inequivalent arg '%s' for %s: %s", first.Name, r, first.verbose)
	bytesLeft := maxShortString - len(prefix+text+separator) + len(", ")
	var others []string
	for _, other := range rest {
		name := "'" + other.Name + "'"
		if len(name+", ") > bytesLeft {
			break
		}
		others, bytesLeft = append(others, name), bytesLeft-len(name+", ")
	}
	for i := range others {
		if detail := " (" + rest[i].brief + ")"; len(detail) <= bytesLeft {
			others[i], bytesLeft = others[i]+detail, bytesLeft-len(detail)
		}
	}
	if len(others) > 0 {
		text += separator + strings.Join(others, ", ")
	}
	return fault.Errorf(fault.PreconditionFailed, "%s", text)
}
