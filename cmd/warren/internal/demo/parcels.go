package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const (
	// parcelHeader is the key by which scans are ordered.
	parcelHeader = "parcel"
	// addressSearch is how long it takes to find an unknown address. It ends before the delivery limit.
	addressSearch = 90 * time.Second
)

// transactional runs a program on a channel in tx mode.
func transactional(run program) program {
	return func(ctx context.Context, channel *amqpclient.Channel) error {
		if err := channel.Tx(); err != nil {
			return err
		}
		return run(ctx, channel)
	}
}

// ship takes an order and publishes its notice and its scans in one transaction, so each parcel is sent once.
func ship(channel *amqpclient.Channel, d amqp.Delivery) error {
	var o order
	if json.Unmarshal(d.Body, &o) != nil {
		return errors.Join(d.Reject(false), channel.TxCommit())
	}
	notice := amqp.Publishing{ContentType: "text/plain", CorrelationId: o.reference(), Body: fmt.Appendf(nil, "Your %s is on its way.", o.reference())}
	if err := channel.Publish(events, "parcel.sent", false, false, notice); err != nil {
		return err
	}
	parcel := "parcel-" + strconv.FormatInt(o.ID, 36)
	for _, stage := range []string{"packed", "loaded", "delivered"} {
		scan := o.message()
		scan.MessageId, scan.Headers = parcel+"-"+stage, amqp.Table{parcelHeader: parcel}
		if err := channel.Publish(events, "scan."+stage, false, false, scan); err != nil {
			return err
		}
	}
	if err := d.Ack(false); err != nil {
		return err
	}
	return channel.TxCommit()
}

// track fails for a while on a parcel with an unknown address. That holds up its later scans, and no other parcel's.
func track(_ *amqpclient.Channel, d amqp.Delivery) error {
	var o order
	if json.Unmarshal(d.Body, &o) == nil && o.Address == unknownAddress && time.Since(o.PlacedAt) < addressSearch {
		return d.Nack(false, true)
	}
	return d.Ack(false)
}
