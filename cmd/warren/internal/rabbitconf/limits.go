package rabbitconf

import (
	"math"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker"
)

// resourceLimits makes a limit of 0 one of 1 byte, since to Warren 0 stands for the default.
func resourceLimits(t *translation) {
	total := t.take("total_memory_available_override_value")
	absolute, relative := t.absoluteOrRelative("vm_memory_high_watermark")
	watermark := broker.DefaultMemoryWatermark
	if relative != nil {
		watermark = t.ratio(relative, 1)
	}
	switch {
	case absolute != nil:
		t.set(absolute, "memory-limit", format(max(t.size(absolute), 1)), "memory-watermark")
	case total != nil:
		t.set(total, "memory-limit", format(max(uint64(watermark*float64(t.size(total))), 1)), "memory-watermark")
	case watermark == 0:
		t.set(relative, "memory-limit", "1", "memory-watermark")
	case relative != nil:
		t.set(relative, "memory-watermark", formatRatio(watermark), "memory-limit")
	}

	absolute, relative = t.absoluteOrRelative("disk_free_limit")
	if absolute != nil {
		t.set(absolute, "disk-free-limit", format(max(t.size(absolute), 1)), "disk-free-ratio")
	} else if relative != nil {
		t.set(relative, "disk-free-ratio", formatRatio(t.ratio(relative, 1000)), "disk-free-limit")
	}
}

// absoluteOrRelative returns at most one of the two.
func (t *translation) absoluteOrRelative(prefix string) (absolute, relative *entry) {
	absolute, relative = t.take(prefix+".absolute"), t.take(prefix+".relative")
	if absolute != nil && relative != nil {
		t.ignore(relative, "%s wins", absolute.Key)
		relative = nil
	}
	return absolute, relative
}

func clientLimits(t *translation) {
	if e := t.take("heartbeat"); e != nil {
		t.set(e, "heartbeat", (time.Duration(t.integer(e, 0, math.MaxUint16)) * time.Second).String())
	}
	if e := t.take("consumer_timeout"); e != nil {
		t.set(e, "consumer-timeout", t.consumerTimeout(e))
	}
	if e := t.take("max_message_size"); e != nil {
		t.set(e, "max-message-size", format(t.integer(e, 1, 512<<20)))
	}
	if e := t.take("channel_max"); e != nil {
		channels := t.integer(e, 0, math.MaxUint16)
		if channels == 0 { // no limit but the protocol's
			channels = math.MaxUint16
		}
		t.set(e, "channel-max", format(channels))
	}
	if e := t.take("frame_max"); e != nil {
		t.frameMax(e)
	}
	if e := t.take("connection_max"); e != nil && e.value != "infinity" {
		t.set(e, "max-connections", format(t.integer(e, 1, math.MaxInt32)))
	}
}

func (t *translation) consumerTimeout(e *entry) string {
	if e.value == "undefined" || e.value == "false" || e.value == "infinity" { // as an argument for Erlang turns it off
		return none
	}
	milliseconds := t.integer(e, 1, math.MaxInt64)
	if milliseconds > int64(math.MaxInt64/time.Millisecond) { // centuries
		return none
	}
	// RabbitMQ looks for late acks once a minute, so a shorter timeout gave consumers up to that long.
	timeout := time.Duration(milliseconds) * time.Millisecond
	if timeout < time.Minute {
		t.warn(e, "Warren keeps this time to the second, while RabbitMQ checks it once a minute")
	}
	return timeout.String()
}

func (t *translation) frameMax(e *entry) {
	binary := *e // in this key KB is 1,024 bytes
	if parts := sizeForm.FindStringSubmatch(e.value); parts != nil && parts[3] != "" {
		binary.value = parts[2] + parts[3] + "i"
	}
	switch bytes := t.size(&binary); {
	case bytes == 0 || bytes > amqp.DefaultFrameMax:
		t.ignore(e, "Warren's frames have at most %d bytes, and a larger message takes several", amqp.DefaultFrameMax)
	default:
		t.set(e, "frame-max", format(bytes))
	}
}
