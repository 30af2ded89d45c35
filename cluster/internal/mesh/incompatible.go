package mesh

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"
)

const (
	// firstProtocolVersion is that of release 42d9be6.
	firstProtocolVersion = 1
	upgradeAdvice        = "stop all nodes, then start them all on the new binary"

	// repeatWarningAfter spaces out the log lines about a peer, which is dialled again every second.
	repeatWarningAfter = 5 * time.Minute
)

// ErrOtherProtocol says that a node speaks another version of the peer protocol. The mesh has logged that.
var ErrOtherProtocol = errors.New("the node speaks another version of the peer protocol")

// reportProtocol logs that the node at an address speaks another version of the peer protocol. The ID
// is 0 if it is not known. It may wait for that node's answer, up to dialTimeout.
func (m *Mesh) reportProtocol(ctx context.Context, id NodeID, address string) {
	if !m.warnings.allow("protocol " + address) {
		return
	}
	// A node that refuses all else still tells its name to a caller that asks in its own version.
	name := ""
	if conn, err := m.connect(address); err == nil {
		status, _ := ask(ctx, conn, firstProtocolVersion) // without an answer, the line says less
		_ = conn.Close()
		if id == 0 || id == NodeID(status.GetNode()) {
			id, name = NodeID(status.GetNode()), status.GetName()
		}
	}
	m.peerLogger(id, name, address).Error("a node runs a release whose peer protocol this one does not speak: " + upgradeAdvice)
}

// reportTooOld logs that a peer is refused for its feature level.
func (m *Mesh) reportTooOld(id NodeID, address string, level FeatureLevel) {
	if m.warnings.allow("level " + address) {
		m.peerLogger(id, "", address).Warn("refused a node that is below the cluster's feature level: start it on a newer release",
			"peer_level", level, "cluster_level", m.ClusterLevel())
	}
}

// ReportDropped logs, though not every time, that a peer's message is dropped as malformed or unknown.
func (m *Mesh) ReportDropped(from NodeID, err error) {
	if m.warnings.allow("dropped " + from.String()) {
		m.log.Error("dropped a peer's message that this node does not understand", "peer", from, "error", err)
	}
}

// peerLogger names a node as well as it can. A name of "" is looked up.
func (m *Mesh) peerLogger(id NodeID, name, address string) *slog.Logger {
	if name == "" && m.config.NameOf != nil {
		name = m.config.NameOf(id)
	}
	log := m.log
	if name != "" {
		log = log.With("peer_name", name)
	}
	if id != 0 {
		log = log.With("peer", id)
	}
	return log.With("address", address)
}

// A logLimiter lets one line on each subject through in every repeatWarningAfter, and remembers a
// subject no longer than that.
type logLimiter struct {
	mu     sync.Mutex
	logged map[string]time.Time
}

func (l *logLimiter) allow(subject string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.logged, func(_ string, at time.Time) bool { return time.Since(at) >= repeatWarningAfter })
	if _, recent := l.logged[subject]; recent {
		return false
	}
	if l.logged == nil {
		l.logged = make(map[string]time.Time)
	}
	l.logged[subject] = time.Now()
	return true
}
