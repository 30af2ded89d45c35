package admin

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/internal/bom"
	"github.com/warrenmq/warren/internal/field"
)

// A callClass is a kind of call that has slots of its own. Those that can be slow or have large answers
// have few, and cannot take the others'.
type callClass uint8

const (
	ordinaryCall callClass = iota
	wholeListCall
	messagesCall
	searchCall // may read many disks for many seconds
	exportCall
)

// slotsByClass is how many calls run at once. Others wait.
var slotsByClass = [...]int{ordinaryCall: 64, wholeListCall: 4, messagesCall: 4, searchCall: 4, exportCall: 16}

// What decoding a body is taken to cost in memory: copies of its bytes, and something for each value.
const (
	bodyCopies     = 4
	valueBytes     = 64
	containerBytes = 384
	// smallDecodingBytes is the highest cost that the number of slots alone bounds.
	smallDecodingBytes = 512 << 10
	// maxValuesBytes is what the values of a body may cost, unless it holds definitions.
	maxValuesBytes = 32 << 20
)

// A capacity bounds what the calls on one port take together. A call reads its body, takes memory to
// decode it, takes a slot, and gives all three back before its client reads the answer. So no client
// holds a slot while the node waits for it.
type capacity struct {
	slots           [len(slotsByClass)]slots
	bodies, answers *transferPool
	decoding        *semaphore.Weighted
	// decodingBytes is the size of decoding. A call that costs more takes all of it.
	decodingBytes int64
	// maxDefinitionsBytes is maxValuesBytes for definitions.
	maxDefinitionsBytes int64
}

// newCapacity takes shares of the node's memory limit.
func newCapacity(memoryLimitBytes uint64) *capacity {
	poolBytes := int64(min(max(memoryLimitBytes/8, 16<<20), 256<<20))
	c := &capacity{
		bodies: newTransferPool(poolBytes), answers: newTransferPool(poolBytes),
		decoding: semaphore.NewWeighted(2 * poolBytes), decodingBytes: 2 * poolBytes,
		maxDefinitionsBytes: int64(max(memoryLimitBytes/2, 128<<20)),
	}
	for class, n := range slotsByClass {
		c.slots[class].free = n
	}
	return c
}

// admit reads a call's body, and waits until the node has room to handle it.
func (p *capacity) admit(c *call, route *route) error {
	if err := p.receive(c, cmp.Or(route.maxBodyBytes, maxBodyBytes)); err != nil {
		return err
	}
	cost, err := p.decodingCost(c, route)
	if err != nil {
		return err
	}
	c.r.Body = io.NopCloser(bytes.NewReader(c.received))
	if cost > smallDecodingBytes {
		cost = min(cost, p.decodingBytes)
		if p.decoding.Acquire(c.ctx, cost) != nil {
			return unavailable("this node is busy with other large requests")
		}
		c.w.hold(func() { p.decoding.Release(cost) })
	}

	class := classOf(c, route)
	c.w.streaming = class == exportCall
	if p.slots[class].acquire(c.ctx) != nil {
		return unavailable("this node is busy with %d other requests", slotsByClass[class])
	}
	c.w.hold(p.slots[class].release)
	return nil
}

// receive reads the body into c.received. A large one gets room only when it has begun to arrive.
func (p *capacity) receive(c *call, limit int64) (err error) {
	length := c.r.ContentLength
	if length > limit {
		return &http.MaxBytesError{Limit: limit}
	} else if length == 0 {
		return nil
	}
	c.w.conn.MarkTransferring()
	c.w.hold(func() { c.received, c.r.Body = nil, http.NoBody })
	body := http.MaxBytesReader(c.w.Unwrap(), c.r.Body, limit)
	c.received, err = io.ReadAll(io.LimitReader(body, smallTransferBytes+1))
	if err != nil {
		return unreadable(err)
	}
	if len(c.received) > smallTransferBytes {
		if length < 0 {
			length = limit
		}
		if err := p.receiveRest(c, body, length); err != nil {
			return err
		}
	}
	return c.w.markBusy()
}

func (p *capacity) receiveRest(c *call, body io.Reader, atMost int64) error {
	if err := c.w.markBusy(); err != nil {
		return err
	}
	room, err := p.bodies.reserve(c.ctx, atMost, func() { _ = c.w.conn.Close() })
	if err != nil {
		return unavailable("this node is busy with other large requests")
	}
	c.w.hold(room.release)
	defer room.complete()
	c.w.conn.MarkTransferring()

	whole := bytes.NewBuffer(c.received)
	if c.r.ContentLength > 0 {
		whole.Grow(int(atMost) - whole.Len() + bytes.MinRead)
	}
	for err == nil {
		_, err = io.CopyN(whole, body, chunkBytes)
		room.movedChunk()
	}
	c.received = whole.Bytes()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return unreadable(err)
}

// decodingCost refuses a body that has too many values, before any is decoded.
func (p *capacity) decodingCost(c *call, route *route) (int64, error) {
	text, limit := c.received, int64(maxValuesBytes)
	copies := bodyCopies * int64(len(text))
	switch {
	case len(text) == 0:
		return 0, nil
	case strings.HasSuffix(route.pattern, "/backup"): // messages in CBOR, which are decoded one at a time
		return copies, nil
	case strings.HasPrefix(route.pattern, "definitions"):
		c.r.Body = io.NopCloser(bytes.NewReader(c.received))
		file, err := definitionsFile(c)
		if err != nil {
			return 0, err
		}
		text, limit, c.r.MultipartForm = file, p.maxDefinitionsBytes, nil // the handler reads the form anew
	}
	text, err := bom.Strip(text)
	if err != nil {
		return 0, unreadable(err)
	}
	shape := field.MeasureJSON(text)
	values := valueBytes*int64(shape.Values) + containerBytes*int64(shape.Containers)
	if values > limit {
		return 0, fail(http.StatusRequestEntityTooLarge, "the body has %d values, which would take %d MiB to decode, and this node's limit for the route is %d MiB",
			shape.Values, values>>20, limit>>20)
	}
	return copies + values, nil
}

// growingLists are the first words of the routes whose answers grow with the cluster.
var growingLists = []string{
	"queues", "exchanges", "bindings", "connections", "channels", "consumers", "definitions", "replication", "global-parameters",
}

func classOf(c *call, route *route) callClass {
	first, _, _ := strings.Cut(route.pattern, "/")
	last := route.pattern[strings.LastIndexByte(route.pattern, '/')+1:]
	switch {
	case last == "get":
		return messagesCall
	case first == "trace" || last == "rewind":
		return searchCall
	case route.method != http.MethodGet:
		return ordinaryCall
	case last == "messages" || last == "keys" || first == "prepared" || first == "mqtt":
		return messagesCall
	case last == "backup":
		return exportCall
	case c.param("name") != nil || c.param("connection") != nil || c.query.Has("page") && first != "definitions":
		return ordinaryCall
	case slices.Contains(growingLists, first) || slices.Contains(growingLists, last):
		return wholeListCall
	}
	return ordinaryCall
}
