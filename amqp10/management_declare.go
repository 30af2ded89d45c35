package amqp10

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// replyQueueType is the type that RabbitMQ shows for the address of a consumer of direct replies.
const replyQueueType router.QueueType = "rabbit_volatile_queue"

func (r *managementRequest) putQueue(name string) (managementReply, error) {
	if name == "" {
		return managementReply{}, badRequest("declare queue with empty name not allowed")
	}
	d := router.QueueDeclaration{Name: name, Durable: true}
	form := requestForm{
		flags:     map[string]*bool{"durable": &d.Durable, "exclusive": &d.Exclusive, "auto_delete": &d.AutoDelete},
		arguments: &d.Arguments,
	}
	if err := cmp.Or(checkNewName(name), form.read(r.body)); err != nil {
		return managementReply{}, err
	}
	status, err := r.session.Declare(r.ctx, d)
	if err != nil {
		return managementReply{}, orReserved(err, name)
	}
	return r.describeQueue(status)
}

func (r *managementRequest) getQueue(name string) (managementReply, error) {
	if session.IsReplyQueue(name) {
		status, err := r.conn.InspectReplyQueue(name)
		d := router.QueueDeclaration{Vhost: r.session.Vhost(), Name: name, Exclusive: true, AutoDelete: true}
		return queueReply(session.QueueDescription{Queue: &router.Queue{QueueDeclaration: d, Type: replyQueueType}}, status), err
	}
	status, err := r.session.Inspect(r.ctx, name)
	if err != nil {
		return managementReply{}, err
	}
	return r.describeQueue(status)
}

func (r *managementRequest) describeQueue(status session.QueueStatus) (managementReply, error) {
	queue, err := r.session.Describe(r.ctx, status.Name)
	if err != nil {
		return managementReply{}, err
	}
	return queueReply(queue, status), nil
}

func queueReply(d session.QueueDescription, status session.QueueStatus) managementReply {
	q := d.Queue
	body := wire.Map{
		member("name", wire.String(q.Name)),
		member("vhost", wire.String(q.Vhost)),
		member("type", wire.String(string(q.Type))),
		member("durable", wire.Bool(q.Durable)),
		member("exclusive", wire.Bool(q.Exclusive)),
		member("auto_delete", wire.Bool(q.AutoDelete)),
		member("arguments", convert.FromTable(q.Arguments)),
		member("leader", wire.String(d.Leader)),
		member("replicas", wire.Strings(d.Replicas...)),
		member("message_count", wire.Ulong(uint64(status.Messages))),
		member("consumer_count", wire.Uint(status.Consumers)),
	}
	if status.Created {
		return managementReply{http.StatusCreated, body.Value()}
	}
	return managementReply{http.StatusOK, body.Value()}
}

func messageCountReply(messages uint32, err error) (managementReply, error) {
	return managementReply{http.StatusOK, wire.Map{member("message_count", wire.Ulong(uint64(messages)))}.Value()}, err
}

func (r *managementRequest) putExchange(name string) (managementReply, error) {
	d := router.ExchangeDeclaration{Name: name, Type: "direct", Durable: true}
	form := requestForm{
		flags:     map[string]*bool{"durable": &d.Durable, "auto_delete": &d.AutoDelete, "internal": &d.Internal},
		texts:     map[string]*string{"type": &d.Type},
		arguments: &d.Arguments,
	}
	if err := cmp.Or(checkNewName(name), form.read(r.body)); err != nil {
		return managementReply{}, err
	}
	_, err := r.session.DeclareExchange(r.ctx, d)
	return noContent, orReserved(err, name)
}

// orReserved gives a status to the refusal of a name that is the broker's. A missing permission has none.
func orReserved(err error, name string) error {
	if fault.Is(err, fault.AccessRefused) && (name == "" || strings.HasPrefix(name, "amq.")) {
		return statusError{http.StatusForbidden, err}
	}
	return err
}
