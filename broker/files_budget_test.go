package broker

import (
	"math"
	"testing"
)

func TestTheSharesOfOpenFilesAddUpToTheLimit(t *testing.T) {
	if _, err := newFileBudget(minOpenFiles-1, 0); err == nil {
		t.Error("a node starts with too few files")
	}
	for _, limit := range []int{minOpenFiles, 1000, 1024, 4096, 65536, 1 << 20, math.MaxInt32} {
		for _, wanted := range []int{0, 1, limit / 3, limit, math.MaxInt} {
			b, err := newFileBudget(limit, wanted)
			if err != nil {
				t.Fatal(err)
			}
			sum := 0
			for _, share := range []int{
				b.reserved, b.clientSockets - b.clientConnections, b.http.Public, b.http.Metrics, b.http.Control, b.peerHandshakes, b.gossip,
			} {
				sum += share
				if share < 8 {
					t.Errorf("limit %d, %d wanted: a share is too small in %+v", limit, wanted, b)
				}
			}
			if sum+b.clientConnections != limit || wanted == 0 && limit >= 1024 && b.clientConnections != limit/2 {
				t.Errorf("limit %d, %d wanted: %+v", limit, wanted, b)
			}
		}
	}
}
