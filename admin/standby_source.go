package admin

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

const (
	// minQueueBytes is a queue's share of an answer, however many are asked for.
	minQueueBytes = 256 << 10
	// queueReadTimeout keeps one queue from holding up an answer for so long that the standby gives up on it.
	queueReadTimeout = 2 * time.Second
	// maxVersionsKept bounds the vhosts whose definitions need not be hashed for each round.
	maxVersionsKept = 256
)

// followedHandlers answer the standbys that follow this cluster's vhosts. They store nothing about them.
type followedHandlers struct {
	node    *cluster.Node
	browser *quorum.Browser

	mu       sync.Mutex
	versions map[string]definitionsVersion // by vhost
}

// A definitionsVersion is the hash of a vhost's definitions in a view.
type definitionsVersion struct {
	view    *router.View
	version uint64
}

func hashOf(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // it never fails
	return max(h.Sum64(), 1)
}

func encoded[T standbyformat.Item](item *T) []byte {
	var b bytes.Buffer
	_ = standbyformat.Write(&b, item) // a write to a Buffer never fails
	return b.Bytes()
}

func sendSequence(c *call, items []byte) error {
	c.w.Header().Set("Content-Type", backupformat.ContentType)
	_, _ = c.w.Write(items) // it fails only if the client is gone
	return nil
}

// checkFollowable refuses a node that may know too little, and a standby, whose lag its own standby could not tell.
// It also refuses a request that is meant for another site, as the standby's URLs may have come to lead to two.
func (h *followedHandlers) checkFollowable(c *call) error {
	if c.stale {
		return unavailable("this node is out of touch with a majority of the cluster")
	}
	if c.view.Standby(c.vhost()) != nil {
		return fail(http.StatusConflict, "vhost '%s' is a standby itself: follow the site that it follows", c.vhost())
	}
	site, err := c.number("site", h.siteOf(c), math.MaxUint64)
	if err == nil && site != h.siteOf(c) {
		return fail(http.StatusConflict, "this is another cluster than the standby has followed, or its vhost has been made anew")
	}
	return err
}

func (h *followedHandlers) siteOf(c *call) uint64 {
	return hashOf(fmt.Append(nil, h.node.ClusterName(), "/", c.view.Vhost(c.vhost()).CreatedIndex))
}

func definitionsForStandby(view *router.View, vhost string) (*standbyformat.Definitions, error) {
	file, err := definitions.ExportForStandby(view, vhost)
	if err != nil {
		return nil, err
	}
	defs := &standbyformat.Definitions{File: file}
	for q := range view.QueuesIn(vhost) {
		if q.Followed() {
			defs.Queues = append(defs.Queues, standbyformat.QueueName{Queue: uint64(q.ID), Name: []byte(q.Name)})
		}
	}
	defs.Version = hashOf(encoded(defs))
	return defs, nil
}

func (h *followedHandlers) getDefinitions(c *call) error {
	if err := h.checkFollowable(c); err != nil {
		return err
	}
	defs, err := definitionsForStandby(c.view, c.vhost())
	if err != nil {
		return err
	}
	return sendSequence(c, encoded(defs))
}

func (h *followedHandlers) versionOf(view *router.View, vhost string) (uint64, error) {
	h.mu.Lock()
	known := h.versions[vhost]
	h.mu.Unlock()
	if !view.SameDefinitions(known.view, vhost) {
		defs, err := definitionsForStandby(view, vhost)
		if err != nil {
			return 0, err
		}
		known.version = defs.Version
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, kept := h.versions[vhost]; h.versions == nil || !kept && len(h.versions) >= maxVersionsKept {
		h.versions = map[string]definitionsVersion{}
	}
	h.versions[vhost] = definitionsVersion{view, known.version}
	return known.version, nil
}

func (h *followedHandlers) getHeads(c *call) error {
	known, err := c.number("unless", 0, math.MaxUint64)
	if err == nil {
		err = h.checkFollowable(c)
	}
	if err != nil {
		return err
	}
	heads := standbyformat.Heads{Site: h.siteOf(c)}
	if heads.Definitions, err = h.versionOf(c.view, c.vhost()); err != nil {
		return err
	}
	var queues []router.QueueID
	for q := range c.view.QueuesIn(c.vhost()) {
		if q.Followed() {
			queues = append(queues, q.ID)
		}
	}
	heads.Queues = h.browser.Heads(c.ctx, queues)
	if heads.Tag = hashOf(encoded(&heads)); heads.Tag == known {
		heads = standbyformat.Heads{Tag: known}
	}
	return sendSequence(c, encoded(&heads))
}

// readChanges answers the queries in their order, until the answer is full.
func (h *followedHandlers) readChanges(c *call) error {
	if err := h.checkFollowable(c); err != nil {
		return err
	}
	var queries []*standbyformat.Query
	for query, err := range standbyformat.Read[standbyformat.Query](bytes.NewReader(c.received)) {
		if err != nil {
			return unreadable(err)
		}
		if len(queries) == standbyformat.MaxQueries {
			return badRequest("a request may ask about %d queues at most", standbyformat.MaxQueries)
		}
		queries = append(queries, query)
	}
	share := max(minQueueBytes, standbyformat.AnswerBytes/max(len(queries), 1))
	ctx, cancel := context.WithTimeout(c.ctx, queueReadTimeout)
	defer cancel()

	var mu sync.Mutex // guards queries and answer
	var answer bytes.Buffer
	next := func(done *standbyformat.Changes) (query *standbyformat.Query) {
		mu.Lock()
		defer mu.Unlock()
		if done != nil {
			_ = standbyformat.Write(&answer, done) // a write to a Buffer never fails
		}
		if len(queries) > 0 && answer.Len() < standbyformat.AnswerBytes && ctx.Err() == nil {
			query, queries = queries[0], queries[1:]
		}
		return query
	}
	var readers sync.WaitGroup
	for range standbyformat.ReadsAtOnce {
		readers.Go(func() {
			for query := next(nil); query != nil; {
				query = next(h.changesOf(c, query, share))
			}
		})
	}
	readers.Wait()
	return sendSequence(c, answer.Bytes())
}

func (h *followedHandlers) changesOf(c *call, query *standbyformat.Query, maxBytes int) *standbyformat.Changes {
	q := c.view.QueueByID(router.QueueID(query.Queue))
	if q == nil || q.Vhost != c.vhost() || !q.Followed() {
		return &standbyformat.Changes{Queue: query.Queue, Error: "the vhost has no such queue"}
	}
	ctx, cancel := context.WithTimeout(c.ctx, queueReadTimeout)
	defer cancel()
	changes, err := h.browser.Changes(ctx, q, query, maxBytes)
	if err != nil {
		return &standbyformat.Changes{Queue: query.Queue, Error: strings.ToValidUTF8(err.Error(), "?")}
	}
	return changes
}
