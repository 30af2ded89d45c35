package broker

import (
	"cmp"
	"fmt"

	"github.com/warrenmq/warren/admin"
)

const (
	// minOpenFiles is the lowest limit on open files under which a node starts.
	minOpenFiles = 512
	// maxHTTPConnections bounds the memory of connections, which have buffers before they have a login.
	maxHTTPConnections = 1024
)

// A fileBudget divides the process's limit on open files. Each port has a share that no other can take,
// and none can take what is reserved, because a node that cannot open its log's next segment has to stop.
type fileBudget struct {
	// reserved is for the log, the metadata, spilled queues, the listeners themselves, the connections
	// that this node dials, those of peers that have shown the cluster secret, and the debug port.
	reserved int
	// clientSockets is for AMQP, MQTT and STOMP, on all their listeners. It includes clientConnections, and the
	// rest of it is for sockets in their handshake.
	clientSockets, clientConnections int
	http                             admin.ConnectionLimits
	peerHandshakes, gossip           int
}

// newFileBudget gives clients the connections that are wanted, as far as they fit. 0 wants half of the limit.
func newFileBudget(limit, wantedConnections int) (fileBudget, error) {
	if limit < minOpenFiles {
		return fileBudget{}, fmt.Errorf("the limit on open files is %d, and a node needs at least %d: raise it with ulimit -n", limit, minOpenFiles)
	}
	b := fileBudget{reserved: clamp(limit/8, 256, 1024)}
	leastForOthers := clamp(limit/8, 160, 2048)
	b.clientConnections = min(cmp.Or(wantedConnections, limit/2), limit-b.reserved-leastForOthers)

	rest := limit - b.reserved - b.clientConnections
	small := min(rest/20, 256)
	b.http = admin.ConnectionLimits{Public: min(rest/4, maxHTTPConnections), Metrics: small, Control: small}
	b.peerHandshakes, b.gossip = 2*small, small
	b.clientSockets = limit - b.reserved - b.http.Public - b.http.Metrics - b.http.Control - b.peerHandshakes - b.gossip
	return b, nil
}

func clamp(n, lowest, highest int) int { return min(max(n, lowest), highest) }
